OnnxRuntimeOptions:
  providers: ONNX Runtime's providers, in order. By default an `npu` case gets all that are not CPU-only,
    and a `gpu` case the GPU's
  provider_options: A map for those providers
  plugins: 'Plug-in providers, as `{NAME: library on the board}`. The packages `onnxruntime-qnn` and `onnxruntime-ep-*`
    are found without it'
LiteRTOptions:
  delegate: "`vx`, `ethosu`, `neutron`, `qnn`, or the path of an external delegate. By default the board's `delegate`,
    else `vx`. A `gpu` case loads `libtensorflowlite_gpu_delegate.so`"
  delegate_options: A map for that delegate
Parse:
  sample: Each inference's time. It must match `repeat` times, or `warmup` plus `repeat` times, in which
    case the warm-up is dropped
  mean: The mean time, for a tool that prints a summary. In each summary pattern the last match counts
  median: The median time
  p90: The 90th percentile of the times
  p99: The 99th percentile of the times
  min: The shortest time
  max: The longest time
  unit: 'Of the times: `s`, `ms`, `us` or `ns`. A group named `unit` after the number wins, for a tool that changes
    its unit'
  topk: Each class, in groups named `index`, `label` and `score`
  box: 'Each box: `index` or `label`, `score`, and either `x0`, `y0`, `x1`, `y1` or `x`, `y`, `w`, `h`. A score
    followed by `%` is a percentage. No match means that nothing was found'
  box_unit: '`pixels` or `fractions`, of the photo that the program was given. Boxes in a preprocessed input are
    mapped back to your photo'
  metrics: Any other figures, by name
  npu: Proof that the NPU ran. If it does not match in an `npu` case, the model ran on the CPU. With no
    pattern, the placement is `unknown`
  partial: Proof that the NPU ran only a part. `npu` and `gpu` together also give `partial`
  gpu: Proof that the GPU ran, with the same rules for a `gpu` case
  error: A line that fails the case
  lab_error: A line that makes the case an `error`, such as a busy device. It holds under the other runtimes
    too
  done: A line that must be there
ParsedMetric:
  pattern: 'Captures the number. `NAME: PATTERN` is short for it'
  unit: A built-in metric such as `throughput` has a fixed unit, and any other is refused. Nothing is
    converted
  better: By default `higher` for a rate, and `lower` for a time, a size, a power or an energy. For any
    other figure you must give it
Build:
  toolchain: '`pulsar2`, `aipubuild`, `paddle`, `tpacker`, `rknn`, `vela`, or `command` (the default when `command`
    is given)'
  source: The source model. An ONNX file's external weights go with it
  config: The vendor's configuration file
  calibration: Files or folders of calibration data. They replace those named in `config`
  files: More files or folders, copied to the top of the staging folder
  target: The chip, in the toolchain's own words
  prefix: Shell text put before the command. `{dir}` is the staging folder
  tool: The compiler's path, if it is not on `PATH` under its usual name. For `rknn`, a Python that has the
    toolkit
  args: More arguments for the compiler
  command: A shell command line, for any other tool
  output: The model's file name
  version: The tool's version, where it cannot be asked. Changing it builds again
  env: More environment variables
  timeout: At this deadline, and on Ctrl-C, the tool's whole process group is ended
LlamaOptions:
  prompt: Tokens in the prompt; 0 leaves that test out
  generate: Tokens to generate; 0 leaves that test out
  depth: Tokens already in the context
  layers: Layers to offload. By default 0 for `cpu`, all for `npu` and `gpu`
  device: Such as `HTP0`. By default `none` for a `cpu` case, else those of the case's backend that the tool
    lists
  args: More flags, such as `[-fa, 1]`. Give each one value, and use `sweep` for more
AxOptions:
  vnpu: "`disable`, `std` or `biglittle`, or 0 to 2. `std` takes only one-core models. By default the tool's"
  affinity: A mask of cores, 1 to 7 or `0b001` to `0b111`. By default the tool's
  input_name: The input tensor, which names its file in feed mode. By default the model's
  args: More flags, such as `[-b, 4]`
FlashOptions:
  firmware: The application, as a `.bin`
  firmware_address: Where `firmware` goes
  model_address: Where `model` goes. There is no standard place, so `console` requires it
  images: More files by address, such as the DSP's
  flash_baud: The speed of flashing. A CP2102 stops at 1000000
  flash_args: More flags, such as `[--reset-delay, 0]`
  flash_timeout: For one launch of `cskburn`
  reset: Pulse DTR once the port is open, so that no early output is lost
ConsoleOptions:
  input_address: Flash each input here as a tensor (int8, NCHW unless the model or suite says otherwise),
    and boot once for each. Without it the firmware uses its own input
  send: Typed once the boot output is quiet, such as `"bench {warmup} {repeat}\n"`
  quiet: The pause that counts as the end of output
DelegateOptions:
  delegate: "`vx`, `ethosu`, `neutron`, `nnapi` (on an i.MX8MP, BSP 5.15.5 and older), Android's `gpu`, `qnn`
    or `hexagon`, or the path of an external delegate such as Mesa's `libteflon.so`. By default the board's `delegate`,
    else `vx`"
  delegate_options: "A map for the delegate, such as `{allowed_cache_mode: true, cache_file_path: /tmp/graph}`.
    A hash of the model and the driver is added to that file's name, since the delegate runs whatever graph the
    file holds. A relative path lies in `.kept/`, and leaves with the model; elsewhere, old cache files are not
    removed"
  xnnpack: "`true` or `false`. It gets what the NPU's delegate left; `benchmark_model` records whether XNNPACK
    ran. By default the build's own"
  args: More flags for the tool
OpenVinoOptions:
  device: Such as `GPU.1` or `AUTO:NPU,CPU`. By default `NPU` or `GPU`, by the backend. A `cpu` case always
    gets `CPU`
  precision: "`f32`, `f16` or `bf16`. Recent CPUs default to `bf16`, which moves even a quantised model's outputs.
    By default the device's own"
  config: More of OpenVINO's properties, as a map
TrtexecOptions:
  precision: "`fp32`, `fp16`, `int8` or `best`. `int8` needs a quantised model, or `--calib` in `build_args`.
    By default the model's own, and at most `fp16` on the DLA"
  dla_core: The DLA of an `npu` case
  gpu_fallback: Whether layers that the DLA lacks go to the GPU. If `false`, the build fails on them
  build_args: More flags for the build
  build_timeout: The time that the engine's build may take
  args: More flags for each run
RknnOptions:
  core_mask: 1, 2 or 4 for one core, 3 for two, 7 for three, `auto` for any idle one. A mask that the chip
    lacks is refused, since the tool would ignore it
PaddleDemoOptions:
  device: The NNAdapter device of an `npu` case
  context: NNAdapter context properties
  type: 'For a detector, its inputs: 1 (image), 2 (image, scale_factor) or 3 (im_shape, image, scale_factor)'
PaddleBenchmarkOptions:
  args: More flags for the tool
ZhouyiOptions:
  reload_driver: The command that frees the NPU's memory
SimulatorOptions:
  prefix: Shell text put before the simulator, such as `docker run`. `{dir}` is the folder that it works in
AipuOptions:
  config: "For `aipu_sim`: aipubuild's INI file"
  simulator: "For `aipu_sim`: the simulator's program, by default `aipu_simulator_z1`"
ThinkerOptions:
  order: 'For `thinker_sim`: its order of arguments, `input_first` (version 2), `model_first` (version 3) or `auto`'
RknnSimOptions:
  build: 'For `rknn_sim`: how a ready `.rknn` was built'
