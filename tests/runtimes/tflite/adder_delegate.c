/* An external TensorFlow Lite delegate that takes float ADD nodes, for tests with the real interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../support/delegate_api.h"

typedef struct {
    int count;
    struct { int left, right, result; } sums[];
} Program;

static void *compile(Context *context, const Partition *partition, size_t length)
{
    int count = partition->nodes->size;
    Program *program = malloc(sizeof *program + count * sizeof program->sums[0]);
    program->count = count;
    for (int at = 0; at < count; at++) {
        Node *node;
        Kernel *kernel;
        context->node_and_kernel(context, partition->nodes->items[at], &node, &kernel);
        program->sums[at].left = node->inputs->items[0];
        program->sums[at].right = node->inputs->items[1];
        program->sums[at].result = node->outputs->items[0];
    }
    return program;
}

static void release(Context *context, void *program) { free(program); }

/* The interpreter gives no memory to a tensor that stays within a partition. */
static float *values_of(Context *context, float **scratch, int index)
{
    Tensor *tensor = &context->tensors[index];
    if (!tensor->values && !scratch[index])
        scratch[index] = malloc(tensor->bytes);
    return tensor->values ? tensor->values : scratch[index];
}

static int run(Context *context, Node *node)
{
    const Program *program = node->state;
    float **scratch = calloc(context->tensor_count, sizeof *scratch);
    for (int at = 0; at < program->count; at++) {
        const float *left = values_of(context, scratch, program->sums[at].left);
        const float *right = values_of(context, scratch, program->sums[at].right);
        float *result = values_of(context, scratch, program->sums[at].result);
        size_t length = context->tensors[program->sums[at].result].bytes / sizeof(float);
        for (size_t item = 0; item < length; item++)
            result[item] = left[item] + right[item];
    }
    for (size_t index = 0; index < context->tensor_count; index++)
        free(scratch[index]);
    free(scratch);
    return OK;
}

static int claim_nodes(Context *context, Delegate *delegate)
{
    IntArray *plan;
    context->execution_plan(context, &plan);
    IntArray *claimed = calloc(1, sizeof *claimed + plan->size * sizeof(int));
    for (int at = 0; at < plan->size; at++) {
        Node *node;
        Kernel *kernel;
        context->node_and_kernel(context, plan->items[at], &node, &kernel);
        int is_float = context->tensors[node->outputs->items[0]].type == TYPE_FLOAT32;
        if (kernel->builtin_code == BUILTIN_ADD && is_float)
            claimed->items[claimed->size++] = plan->items[at];
    }
    Kernel adder = {.init = compile, .release = release, .invoke = run,
                    .builtin_code = BUILTIN_DELEGATE, .name = "AdderDelegate", .version = 1};
    int status = context->replace_nodes(context, adder, claimed, delegate);
    free(claimed);
    return status;
}

/* `cache_file_path` is created, to show which file was asked for. `refuse` is said, and nothing is made. */
Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *))
{
    for (size_t at = 0; at < count; at++) {
        if (!strcmp(keys[at], "cache_file_path"))
            fclose(fopen(values[at], "a"));
        if (!strcmp(keys[at], "refuse")) {
            report(values[at]);
            return NULL;
        }
    }
    Delegate *delegate = calloc(1, sizeof *delegate);
    delegate->prepare = claim_nodes;
    return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
