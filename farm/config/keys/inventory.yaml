# What each key means, by the class that declares it. Editors' hints and the manual's tables are made from these files.
Board:
  type: A built-in type, or your own. Case and punctuation do not matter
  ssh: How to reach it over ssh. Of `ssh`, `adb` and `serial`, the first that is present runs commands
  adb: How to reach it over adb
  serial: Its serial port. Beside `ssh` or `adb` it is the console, and its output is recorded
  transport: "`ssh`, `adb`, `serial` or `local`, to override that choice"
  labgrid: Lease it through labgrid
  power: Shell commands that switch its power. They run on the host, in the inventory's folder
  setup: A host command that runs before the board's first case, such as one that flashes an image
  meter: Where its power is read
  tags: Words that a suite's `board` can match
  enabled: "`false` keeps the entry, and makes no cases"
BoardType:
  extends: The type whose keys it starts from. By default that is the built-in type of its own name, if there is one
  aliases: Other names for it
  title: Its name in reports
Traits:
  runtime: For targets that name none
  backend: For targets that name none
  command: For targets that name neither a runtime nor a command of their own
  parse: The patterns that read that command's output. A target's own keys are laid over them
  workdir: Where files go. A `host` uses your cache folder
  tools: For each runtime, the paths or globs of its program. For `onnxruntime`, `litert` and `openvino` that is a Python
  env: Variables for cases, probes and `farm exec`. They are set on top of what a login on the board gives
  accelerators: More providers and delegate files that count as an NPU, such as `[AcmeExecutionProvider, libacme_delegate.so]`
  delegate: "The TensorFlow Lite delegate of its NPU: `vx` (the default), `ethosu`, `neutron`, `nnapi`, `qnn`, `hexagon` or a path. A target's `options.delegate` wins"
  npu_device: The path or glob that `doctor` and `accept` look for
  sensors: The files that are read around and during each case
  probes: Commands that print one fact about the board
  limits: What the board can hold, and when it counts as throttled
  reboot: The command that reboots it in recovery. `false` leaves that step out
  reconnect_timeout: How long recovery waits for a lost board to return by itself
  boot_timeout: How long it may take to boot, in recovery and after `setup`
  throttling: What a throttled case becomes, `invalid` or `warn`. A `host` has `warn`
  regression: "What a slowdown does: `fail`, `ab`, `warn` or `off`. A `host` has `ab`"
  shell: "`false` for a microcontroller"
  chip: Brings that chip's rules for which models it can load
  compiled_for: The chips whose models it runs, as `farm inspect` names them under `target`
Probes:
  unit_id: A command that prints the unit's own id, which its history follows. By default it is the SoC's serial number
  driver: A command that prints the NPU driver's version
  health: A command that must exit 0 before each case
Limits:
  cache_size: The size of the board's cache of pushed files
  model_size: Larger models are refused
  memories: A model whose file says that it needs more is refused
  max_temperature: Above this many degrees Celsius, a case counts as throttled
  min_cpu_mhz: Below this clock, a case counts as throttled
Memories:
  psram: The board's PSRAM
  shared_memory: The memory that its CPU and NPU share
