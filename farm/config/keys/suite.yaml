Benchmark:
  targets: The boards to run it on, each with any keys of its own
Target:
  board: Every enabled board with this name, type or tag
  name: Added to the case's id, to tell two targets on one board apart
Settings:
  model: The compiled model
  build: How to compile the model, in place of `model`
  backend: "`cpu`, `npu`, `gpu`, or a list. By default the board's"
  runtime: Which runtime drives the tool. By default the board's
  tool: The path of the runtime's program
  options: The runtime's own settings
  command: Any program, for the `command` runtime
  parse: The patterns that read its output
  files: Pushed beside the model. Folders among them join `LD_LIBRARY_PATH`
  env: Variables for the tool
  precision: A word for the reports. By default the model file's
  warmup: Untimed inferences in one launch
  repeat: Timed inferences in one launch
  runs: The number of launches
  stream: Keep the model running for a time
  beside: Benchmarks of the same file that run on the board meanwhile
  threads: CPU threads
  timeout: For one launch, beyond the length of its stream
  cool: Wait before the case until the board is cool
  governor: The CPU governor to set during the case, such as `performance`
  profile: Time each layer, in a launch of its own
  sweep: Keys with a list of values each. Every combination makes a case
  regression: "What a slowdown does: `fail`, `ab`, `warn` or `off`. By default the board's"
  ab_timeout: The most time for one case's A/B test, and for finding the layer at fault
  deploy: Where `farm deploy` puts its files
  skip: A reason to leave the case out, on the record
  expect: What must hold for it to pass
Expect:
  max_ms: The most that a launch's median, or else its mean, may be. With 100 samples or more it holds for each fifth. A map gives one limit for each backend
  metrics: A `min`, a `max` or both for each named metric
  placement: "At least this much must run on the NPU: `partial` or `npu`"
  min_speedup: The accelerator must be this many times faster than the CPU, in `farm compare` and `farm accept`
StreamSettings:
  fps: Frames a second. Without it, they run back to back
  for: How long the stream lasts
Cool:
  below: Degrees Celsius. A bare number means this
  timeout: A board that is still too hot after this long makes the case `invalid`
