# What the messages of vendors' tools mean. When a tool fails or falls back, the first entry that matches
# a line of its log is the cause, so an entry for a cause stands above those for its echoes.
#
# says           A pattern for one line.
# blame          Who must act: `case` is `failed`, `lab` is `error`, and `link` is recovered and retried first.
# advice         What to do. {board} is the board's name.
# is_code        The line holds only an error code, so the log's first error is quoted in its place.
# and_next       The next line holds the rest of the message.
# only_first     Tools also say this of things that they can do without, so it must be the log's first error.
# may_fall_back  If the tool goes on with the CPU, the case fails as a fallback, whatever the blame.
# cites_model    The versions in the model's file are part of the evidence.

# The loaders of glibc, musl, uClibc and Android, and shells that were handed a foreign program.
start:
  - says: "Exec format error|cannot execute binary file|wrong ELF class|not executable: \\d\\d-bit ELF\
      |version [`'][\\w.]+' not found|required file not found|ELF.*: not found"
    blame: lab
    advice: it was built for another processor or C library; use a build for this board
  - says: failed to map segment from shared object
    blame: lab
    advice: its folder is mounted noexec; move the board's workdir
  - says: "error while loading shared libraries|Error loading shared library|Error relocating\
      |can't load library|CANNOT LINK EXECUTABLE|symbol lookup error"
    blame: lab
    advice: &install_library >-
      install the library, push it with files:, or add its folder to LD_LIBRARY_PATH under env:

# These hold under every runtime, since a `command` may use any vendor's library.
any:
  # A driver and a library that do not match: Rockchip, Hailo, VeriSilicon, NVIDIA, and any other.
  - says: "Mismatch driver version|Driver version \\S+ is different from library|HAL kernel version\
      |driver version is insufficient|(?i:driver/library version mismatch|driver version mismatch)\
      |HAILO_\\w+\\(76\\)|does not match HailoRT-CLI version|rknn\\w* \\w+! ret=-10\\b"
    blame: lab
    advice: the NPU's driver and its library do not match; update one of them

  # Rockchip
  - says: failed to open rkn
    blame: lab
    advice: &no_rknpu >-
      the NPU is missing, busy or closed to this user; check the rknpu driver and the device tree,
      stop what else uses it, or log in as root
  - says: This shared library is for \S+ platforms only|failed to check rknpu hardware version
    blame: lab
    advice: this librknnrt.so is for another chip; install the one for {board}
  - says: Invalid RKNN model version|RKNN model version is \d|rknn model version illegal
    blame: case
    advice: &newer_toolkit >-
      the model is from a newer toolkit than the board's librknnrt.so;
      update that library, or build with the toolkit of its release
    cites_model: true
  - says: This rknn model is for
    blame: case
    advice: &other_chip the model is for another chip; build it for this one
  - says: failed to allocate (?:handle|fd), .*errno.{1,2}12\b|failed to malloc npu memory
    blame: case
    advice: &no_memory the NPU has no memory for this model; stop what else uses it, or use a smaller model
  - says: RKNN Model version.{1,30} not match with rknn runtime
    blame: case
    advice: update the board's librknnrt.so, or build with the toolkit of its release
    cites_model: true
  - {says: '^rknn.*(?:ret=|error )-3\b', is_code: true, blame: lab, advice: *no_rknpu}
  - {says: '^rknn.*(?:ret=|error )-4\b', is_code: true, blame: case, advice: *no_memory}
  - {says: '^rknn.*(?:ret=|error )-13\b', is_code: true, blame: case, advice: *other_chip}
  - says: ^rknn.*(?:ret=|error )-(?:6|11|12)\b
    is_code: true
    blame: case
    advice: the runtime refused the model; copy it again, and check that librknnrt.so is as new as its toolkit
    cites_model: true

  # NXP, Arm and VeriSilicon
  - says: Neutron hardware init failed
    blame: lab
    advice: >-
      the NPU of {board} did not start; check its driver and firmware, and that CmaFree in /proc/meminfo
      has room for it
  - says: Failed to create ethos_u driver|Couldn't open kernel device|Failed to open device.{1,40}Try again
    blame: lab
    advice: &no_npu the NPU of {board} is busy or missing; stop whatever uses it, or run `farm doctor {board}`
  - says: Failed to alloc ethos_u buffer
    blame: case
    advice: *no_memory

  # TensorFlow Lite and ONNX Runtime
  - says: Didn't find op for builtin opcode|Op builtin_code out of range
    blame: case
    advice: the model is newer than the board's TensorFlow Lite; convert it with that release, or update the board
    cites_model: true
  - says: Encountered unresolved custom op.{1,2}(?:ethos-u|Neutron|edgetpu)
    blame: case
    advice: the model was compiled for an NPU, and runs only with that NPU's delegate
  - says: only \*guarantees\* support for models|Unsupported model IR version
    blame: case
    advice: the model is newer than the board's ONNX Runtime; export it with a lower opset, or update the board
    cites_model: true

  # AXera and Zhouyi
  - says: Failed to open /proc/ax_proc
    blame: lab
    advice: load AXera's drivers, and log in as root
  - says: ERROR\] *AIPU_init_ctx
    blame: lab
    advice: load the aipu driver, and log in as root

  # Paddle Lite
  - says: HAL library for 'cpu'
    blame: case
    advice: this .nb was optimised for the NPU; give the cpu a model of its own
  - says: Failed to load the nnadapter device HAL library
    blame: lab
    advice: "push the device's folder with files:"
  - says: Missing the key 'type'
    blame: case
    advice: "this is the detection demo; set task: detect"

  # Hailo. A status has gone by more than one name, so its number is matched.
  - says: HAILO_\w+\(64\)
    is_code: true
    blame: lab
    advice: load Hailo's PCIe driver, which a new kernel may need built again, and check that the module is seated
  - says: HAILO_\w+\(7[34]\)
    is_code: true
    blame: lab
    advice: *no_npu
  - {says: 'HAILO_\w+\(93\)', is_code: true, blame: case, advice: *other_chip}
  - says: HAILO_\w+\(26\)
    is_code: true
    blame: case
    advice: HailoRT refused the model; copy it again, and check that HailoRT is as new as its compiler

  # TensorRT
  - says: "engine plan file is (?:not compatible|generated on an incompatible)|incompatible serialization version"
    blame: case
    advice: an engine runs only on the TensorRT and GPU that built it; name the .onnx, to build it on the board
  - says: Invalid Node -
    and_next: true
    blame: case
    advice: TensorRT cannot take this node; export the model without it, or use a newer TensorRT
  - says: Cannot create DLA engine, \d+ not available
    blame: lab
    advice: "{board} has no such DLA core; lower options.dla_core, or use backend: gpu"
  - says: no CUDA-capable device|CUDA-capable device.{1,20}busy
    blame: lab
    advice: the GPU of {board} is busy or missing; check its driver, and that this user is in the group video

  # OpenVINO
  - says: OpenVINO finds no \S+ device|Plugin compiler is absent|Device with "[NG]PU\S*" name is not registered
    blame: lab
    advice: install Intel's driver for that device on {board}, and put this user in the group render
  - says: name is not registered in the OpenVINO
    blame: case
    advice: write CPU, GPU, NPU or AUTO as the device
  - says: is corrupted or malformed
    blame: case
    advice: copy or export the model again
  - says: is dynamic. Provide data shapes
    blame: case
    advice: give the input's shape

  # Android
  - says: NN API returned error
    blame: case
    advice: NNAPI's driver refused the model; try another accelerator_name, or a quantised model

  # Any vendor
  - says: Device or resource busy|(?i:(?:fail\w*|unable|cannot|can't) (?:to )?open (?:\w+ )?(?:device|/dev/))
    blame: lab
    advice: *no_npu
    only_first: true
  - says: cannot open shared object file|dlopen failed
    blame: lab
    advice: *install_library
    only_first: true
    may_fall_back: true  # the suite may have misnamed its delegate

thinker:
  - {says: 20001$, blame: case, advice: the model is truncated}
  - {says: 20002$, blame: case, advice: the model's checksum is wrong}
  - {says: 30002$, blame: case, advice: the input is larger than the model's}

# Releases before 1.30 print no code in brackets. The last entry takes any other error.
cskburn:
  - says: \[E1006\]|^[^[]*exceeds the capacity
    blame: case
    advice: the files do not fit this board's flash; check their addresses
  - says: \[E1|^[^[]*(?:aligned|Argument of|Only up to|Unsupported|not supported|supported only)
    blame: case
    advice: check the addresses and flash_args in the target's options
  - says: '\[E3001\]|^[^[]*Failed opening device: E(?:NOENT|NXIO|NODEV)'
    blame: lab
    advice: "plug the board in, or correct its serial: path"
  - says: '\[E3002\]|^[^[]*Failed opening device: E(?:ACCES|PERM)'
    blame: lab
    advice: join the port's group, usually dialout
  - says: '\[E3003\]|^[^[]*Failed opening device: E(?:BUSY|AGAIN)'
    blame: lab
    advice: close the terminal program that has the port open
  - says: '\[E3|^[^[]*Failed opening device:'
    blame: lab
    advice: check the adapter, or lower options.flash_baud
  - says: \[E4001\]|^[^[]*Failed opening device
    blame: link
    advice: check the board's power, and that DTR reaches RESET and RTS reaches BOOT
  - says: \[E4
    blame: lab
    advice: this port has no DTR and RTS; use an adapter that does
  - says: \[E5|^[^[]*(?:baud rate|not recognized|entering update mode)
    blame: lab
    advice: lower options.flash_baud; a CP2102 adapter stops at 1000000
  - says: \[E6|^[^[]*(?:Failed reading device|detecting flash)
    blame: lab
    advice: the chip or its flash gave no id; check that it is a CSK6, and its supply
  - says: \[E8|^[^[]*MD5
    blame: lab
    advice: the flash does not hold what was sent; lower options.flash_baud, or replace the board
  - says: \[E7|^[^[]*(?:region|partition \d|erasing)
    blame: lab
    advice: the flash could not be read or written; lower options.flash_baud, or replace the board
  - says: \[E2|^[^[]*Failed (?:reading|opening) .
    blame: lab
    advice: check that the file can be read
  - says: ERROR
    blame: lab
    advice: power the board off and on
