SshLink:
  host: A name, an address, or an alias in `~/.ssh/config`
  port: By default that of `~/.ssh/config`, or 22
  user: By default that of `~/.ssh/config`, or your own
  key: A private key. By default those of `~/.ssh/config`, then the agent's and the usual ones
  password_env: The variable that holds the password. A root with no password needs nothing
  legacy: Use the system's `ssh` with SHA-1 algorithms, as old dropbear builds need
  host_key: >-
    `accept-new` records the first key in `.farm/known_hosts`; `strict` needs it there or in `~/.ssh/known_hosts`;
    `ignore` suits a key that changes at every boot
  jump: A jump host, with the same keys. `ProxyJump` and `ProxyCommand` work too
  connect_timeout: For the login
AdbLink:
  serial: A USB serial number, or `host:port`
  usb: The USB path that `adb devices -l` prints, for boards that share a serial number
  server: A remote adb server, as `host:port`
  connect_timeout: For finding the device and starting a shell
SerialLink:
  port: A device, or any pyserial URL
  baud: The port's speed
  user: The answer to a login prompt. By default root
  password_env: The variable that holds the password
  dtr: The level of DTR, set before the port opens
  rts: The level of RTS, likewise
  connect_timeout: For getting to a shell
Power:
  cycle: A command on the host that switches the board off and on
  "off": In place of `cycle`, a command that switches it off
  "on": The command that switches it on again, 2 s later
LabgridLink:
  coordinator: Its `host:port`
  place: The place to lease
  tags: In place of `place`, any place with these tags
  client: The path of `labgrid-client`. By default `FARM_LABGRID_CLIENT`, or else it is found on `PATH`
Meter:
  file: A file on the board. A glob must match one file
  times: A second file, by which the first is multiplied, such as the voltage beside a current
  rails: >-
    In place of `file` and `unit`, the files that name an INA3221's rails. The reading is `VDD_IN` or `POM_5V_IN` if
    there is one, and else the sum
  command: >-
    A shell command on the host, run in the inventory's folder. It may print one reading and exit, and is then run
    again, or print a line for each reading until it is stopped. A board with no shell can use this too
  unit: "`W`, `mW` or `uW`. hwmon's `power1_input` is in `uW`"
  scale: A factor on each reading
  pattern: A regular expression with one group around the reading. Without it, only lines that hold exactly one number count
  interval: The pause between readings, at most 0.5 s for files. A command that streams keeps its own pace
Sensors:
  temperature: Thermal zones. The hottest counts, bar those that measure a battery or never change
  cpufreq: cpufreq policies. Each one's clock is traced, or the highest if there are more than four
  cooling: Cooling devices
  npu_clock: A file in Hz, set by some types. devfreq's `max_freq` and `governor` are read beside it
  ddr_clock: The same, for the memory
  dumpsys: Ask Android for its thermal status, chip temperature, battery and sleep, before and after each case
  npu_load: A file with the NPU's load, set by some types. The busiest core counts
Deploy:
  to: A folder on the board, from `/` or `~/`. Its file system must have symbolic links, which FAT and Android's `/sdcard` lack
  restart: A shell command that puts the new files to use. What it leaves in the background keeps running, and its later output is dropped
  check: A shell command that exits 0 if the application is well
  timeout: For each of those two commands
