# Where each known ONNX Runtime provider and TensorFlow Lite delegate computes. Any other is `unknown`.
#
# names       Providers, delegate files, and the names that delegates print.
# runs_on     Where it computes when no setting says otherwise.
# settings    For each of its own options, patterns of the whole value. The first match decides.
# falls_back  What it prints when it goes on with the CPU, and still claims the nodes.

- runs_on: cpu
  names: [CPUExecutionProvider, XnnpackExecutionProvider, DnnlExecutionProvider, ACLExecutionProvider,
          ArmNNExecutionProvider, AzureExecutionProvider, XNNPACK, Flex]

- runs_on: gpu
  names: [CUDAExecutionProvider, NvTensorRTRTXExecutionProvider, ROCMExecutionProvider,
          MIGraphXExecutionProvider, WebGpuExecutionProvider, GPU, TfLiteGpuDelegateV2,
          libtensorflowlite_gpu_delegate.so]

- runs_on: npu
  names: [VSINPUExecutionProvider, RknpuExecutionProvider, NeutronExecutionProvider, NnapiExecutionProvider,
          VitisAIExecutionProvider, CANNExecutionProvider, TIDLExecutionProvider, ZhouyiExecutionProvider,
          libvx_delegate.so, libteflon.so, libethosu_delegate.so, libethosu_op_delegate.so,
          Ethos-U Operator Delegate, libneutron_delegate.so, libedgetpu.so, libtidl_tfl_delegate.so, Hexagon,
          NPU]

- runs_on: npu
  names: [NNAPI]
  settings:
    accelerator: {nnapi-reference: cpu, .*cpu.*: cpu, .*gpu.*: gpu, qti-default|.*armnn.*: unknown}

- runs_on: npu
  names: [QNNExecutionProvider, libQnnTFLiteDelegate.so]
  settings:
    backend_type: {cpu|saver|ir: cpu, gpu: gpu}
    backend_path: {'.*Qnn(Cpu|Saver|Ir)[^/]*': cpu, '.*QnnGpu[^/]*': gpu}

- runs_on: cpu
  names: [SNPEExecutionProvider]
  settings:
    runtime: {(DSP|AIP).*: npu, GPU.*: gpu}

- runs_on: cpu
  names: [OpenVINOExecutionProvider]
  settings:
    device_type: {'(\w+:)?NPU[.\w]*': npu, '(\w+:)?GPU[.\w]*': gpu, .*NPU.*|AUTO: unknown, .*GPU.*: gpu}
  falls_back: Falling back to OV CPU

- runs_on: cpu
  names: [libarmnnDelegate.so]
  settings:
    backends: {Cpu.*: cpu, Gpu.*: gpu, '(VsiNpu|Npu|EthosNAcc)(,.*)?': npu, .+: unknown}

- runs_on: gpu
  names: [TensorrtExecutionProvider]
  settings:
    trt_dla_enable: {1|true: unknown}    # it does not say which layers the DLA took

- runs_on: gpu
  names: [DmlExecutionProvider]
  settings:
    device_filter: {npu: npu}

- runs_on: unknown
  names: [CoreMLExecutionProvider]
  settings:
    MLComputeUnits: {CPUOnly: cpu, CPUAndGPU: gpu}
