"""What a login by hand adds to the bare shell of ssh and adb: a greeting, and its profile's variables."""

import re
import shlex

from farm.text import printable
from farm.transports.shell import scripts

# Interactive first, since ~/.bashrc stops early otherwise. A profile may then start a menu or tmux instead.
STYLES = ("-l -i", "-l")

_START, _END = "--farm-login--", "--farm-logged-in--"
# These describe one shell, or would change the wording or colour of output that is parsed.
_LEFT_OUT = re.compile(
    rf"_|{scripts.TAG}|(OLD)?PWD|SHLVL|PS\d|PROMPT_COMMAND|(BASH_)?ENV|(SHELL|BASH)OPTS|IFS|CDPATH|TMOUT"
    r"|TERM|COLUMNS|LINES|LANG(UAGE)?|LC_\w+|GREP_OPTIONS|CLICOLOR_FORCE|FORCE_COLOR"
)
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")
_CLIENT_NOTES = re.compile(
    r"ssh:|mux_|kex_|client_loop|Connection |Control socket|Shared connection|Warning: Perm"
)
_PASSING = re.compile("booting up|going down")


def script(style: str, sh: str) -> str:
    """Prints the environment before and after a login. What the profile prints is dropped."""
    # Through a fresh shell, since /proc shows the variables that a process began with.
    dump = f"echo {_START}; PATH=$PATH:/bin:/usr/bin:/system/bin cat /proc/$$/environ; echo {_END}"
    show = f"{shlex.quote(sh)} -c {shlex.quote(dump)}"
    return (
        f"{show}; s={shlex.quote(sh)}\n"
        "case ${SHELL##*/} in bash|zsh|ksh|mksh|dash|ash|sh) s=$SHELL;; esac\n"
        f'"$s" {style} -c {shlex.quote(f"{show} >&9")} 9>&1 >/dev/null 2>&1'
    )


def added_variables(output: bytes) -> dict[str, str] | None:
    """What the login set or changed; None if it never came to our command."""
    dumps = re.findall(f"{_START}\n(.*?){_END}", scripts.decode(output), re.DOTALL)
    if len(dumps) != 2:
        return None
    before, after = (dict(re.findall(r"(?:^|\0)([A-Za-z_]\w*)=([^\0]*)", dump, re.ASCII)) for dump in dumps)
    for name in before.keys() & after.keys() & set(_SEARCH_PATHS):
        # What was found without a login is still found.
        after[name] = ":".join(dict.fromkeys(filter(None, f"{after[name]}:{before[name]}".split(":"))))
    return {
        name: text
        for name, text in after.items()
        if before.get(name) != text and not _LEFT_OUT.fullmatch(name)
    }


def exports(variables: dict[str, str]) -> str:
    """With `command`, a variable that is read-only in this shell does not end it."""
    return "\n".join(f"command export {name}={shlex.quote(text)}" for name, text in variables.items())


def server_words(said: bytes) -> str:
    """The end of what a server printed in place of starting a shell, on one line."""
    lines = printable(said.decode(errors="replace")).splitlines()
    return " ".join(" ".join(line for line in lines if not _CLIENT_NOTES.match(line)).split())[-300:]


def is_final(words: str) -> bool:
    """Whether the server would say the same after a reboot."""
    return bool(words) and not _PASSING.search(words)


def refusal(words: str) -> str:
    return f'took the login but started no shell, and said "{words}"; log in by hand, and do what it asks'
