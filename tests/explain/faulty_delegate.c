/* An external TensorFlow Lite delegate for ADD, MUL and LOGISTIC, in float or int8, with a fault to order.
 *
 * Options: `tensor`, the index of the tensor that is computed wrongly (none by default); `gain`, by which it is
 * multiplied; `fused`, for a fault that shows only while that tensor stays within the delegate's partition.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../support/delegate_api.h"

typedef struct {
    int tensor, only_fused;
    float gain;
} Fault;

typedef struct {
    int operator, left, right, result;
    float gain;
    void *private_values; /* the interpreter gives no memory to a tensor that stays within a partition */
} Step;

typedef struct {
    int count;
    Step steps[];
} Program;

static int holds(const IntArray *array, int item)
{
    for (int at = 0; at < array->size; at++)
        if (array->items[at] == item)
            return 1;
    return 0;
}

static void *compile(Context *context, const Partition *partition, size_t length)
{
    const Fault *fault = partition->delegate->data;
    Program *program = calloc(1, sizeof *program + partition->nodes->size * sizeof(Step));
    while (program->count < partition->nodes->size) {
        Node *node;
        Kernel *kernel;
        context->node_and_kernel(context, partition->nodes->items[program->count], &node, &kernel);
        int result = node->outputs->items[0], fused = !holds(partition->outputs, result);
        program->steps[program->count++] = (Step){
            .operator = kernel->builtin_code,
            .left = node->inputs->items[0],
            .right = node->inputs->items[node->inputs->size - 1],
            .result = result,
            .gain = result == fault->tensor && (fused || !fault->only_fused) ? fault->gain : 1,
            .private_values = fused ? malloc(context->tensors[result].bytes) : NULL,
        };
    }
    return program;
}

static void release(Context *context, void *state)
{
    Program *program = state;
    while (program->count)
        free(program->steps[--program->count].private_values);
    free(program);
}

static Tensor operand(Context *context, const Program *program, int index)
{
    Tensor tensor = context->tensors[index];
    for (const Step *step = program->steps; step < program->steps + program->count; step++)
        if (step->result == index && step->private_values)
            tensor.values = step->private_values;
    return tensor;
}

static float load(const Tensor *tensor, size_t at)
{
    if (tensor->type == TYPE_FLOAT32)
        return ((float *)tensor->values)[at];
    return tensor->scale * (((int8_t *)tensor->values)[at] - tensor->zero_point);
}

static void store(Tensor *tensor, size_t at, float value)
{
    if (tensor->type == TYPE_FLOAT32)
        ((float *)tensor->values)[at] = value;
    else
        ((int8_t *)tensor->values)[at] = fmaxf(-128, fminf(127, roundf(value / tensor->scale) + tensor->zero_point));
}

static float compute(int operator, float left, float right)
{
    switch (operator) {
    case BUILTIN_ADD: return left + right;
    case BUILTIN_MUL: return left * right;
    default: return 1 / (1 + expf(-left));
    }
}

static int run(Context *context, Node *node)
{
    const Program *program = node->state;
    for (const Step *step = program->steps; step < program->steps + program->count; step++) {
        Tensor left = operand(context, program, step->left), right = operand(context, program, step->right);
        Tensor result = operand(context, program, step->result);
        size_t length = result.bytes / (result.type == TYPE_FLOAT32 ? sizeof(float) : 1);
        for (size_t at = 0; at < length; at++)
            store(&result, at, step->gain * compute(step->operator, load(&left, at), load(&right, at)));
    }
    return OK;
}

/* It neither broadcasts nor applies a fused activation. */
static int is_supported(Context *context, const Node *node, int operator)
{
    if (operator != BUILTIN_LOGISTIC && ((operator != BUILTIN_ADD && operator != BUILTIN_MUL) || *node->activation))
        return 0;
    const Tensor *result = &context->tensors[node->outputs->items[0]];
    for (int at = 0; at < node->inputs->size; at++)
        if (context->tensors[node->inputs->items[at]].bytes != result->bytes)
            return 0;
    return result->type == TYPE_FLOAT32 || result->type == TYPE_INT8;
}

static int claim_nodes(Context *context, Delegate *delegate)
{
    IntArray *all;
    context->execution_plan(context, &all);
    IntArray *supported = calloc(all->size + 1, sizeof(int));
    for (const int *index = all->items; index < all->items + all->size; index++) {
        Node *node;
        Kernel *kernel;
        context->node_and_kernel(context, *index, &node, &kernel);
        if (is_supported(context, node, kernel->builtin_code))
            supported->items[supported->size++] = *index;
    }
    Kernel faulty = {compile, release, .invoke = run, .builtin_code = BUILTIN_DELEGATE, "FaultyDelegate", 1};
    int status = context->replace_nodes(context, faulty, supported, delegate);
    free(supported);
    return status;
}

static double option(char **keys, char **values, size_t count, const char *key, double otherwise)
{
    while (count--)
        if (!strcmp(keys[count], key))
            return atof(values[count]);
    return otherwise;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report)
{
    Fault *fault = malloc(sizeof *fault);
    fault->tensor = option(keys, values, count, "tensor", -1);
    fault->only_fused = option(keys, values, count, "fused", 0);
    fault->gain = option(keys, values, count, "gain", 0.5);
    Delegate *delegate = malloc(sizeof *delegate);
    *delegate = (Delegate){fault, claim_nodes};
    return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate)
{
    free(delegate->data);
    free(delegate);
}
