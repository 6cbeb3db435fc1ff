"""A TensorFlow Lite model that applies each operator to its last result and its input."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema


def _filled(kind, **fields):
    made = kind()
    vars(made).update(fields)
    return made


def lite_model(*operators, quantised=False):
    steps = _filled(schema.QuantizationParametersT, scale=[0.125], zeroPoint=[-3]) if quantised else None
    kind = schema.TensorType.INT8 if quantised else schema.TensorType.FLOAT32
    count = len(operators)
    tensors = [
        _filled(schema.TensorT, name=f"t{at}", shape=[1, 4], type=kind, quantization=steps)
        for at in range(count + 1)
    ]
    numbers = [getattr(schema.BuiltinOperator, name) for name in operators]
    codes = [_filled(schema.OperatorCodeT, builtinCode=n, deprecatedBuiltinCode=n) for n in numbers]
    nodes = [
        _filled(schema.OperatorT, opcodeIndex=at, inputs=[at, 0], outputs=[at + 1]) for at in range(count)
    ]
    for node, name in zip(nodes, operators, strict=True):
        if name == "ADD":
            node.builtinOptionsType, node.builtinOptions = (
                schema.BuiltinOptions.AddOptions,
                schema.AddOptionsT(),
            )
    graph = _filled(schema.SubGraphT, tensors=tensors, inputs=[0], outputs=[count], operators=nodes)
    model = _filled(
        schema.ModelT, version=3, operatorCodes=codes, subgraphs=[graph], buffers=[schema.BufferT()]
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
