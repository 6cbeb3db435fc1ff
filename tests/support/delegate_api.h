/* As much of TensorFlow Lite's C interface as the tests' delegates use, since no package ships its headers.
 * `unused` fields only keep the others at their places.
 */
#include <stddef.h>

enum { OK = 0 };
enum { BUILTIN_ADD = 0, BUILTIN_LOGISTIC = 14, BUILTIN_MUL = 18, BUILTIN_DELEGATE = 51 };
enum { TYPE_FLOAT32 = 1, TYPE_INT8 = 9 };

typedef struct {
    int size;
    int items[];
} IntArray;

typedef struct {
    int type;
    void *values, *unused_shape;
    float scale;
    int zero_point;
    void *unused_allocation;
    size_t bytes;
    void *unused_after[8];
} Tensor;

typedef struct {
    IntArray *inputs, *outputs, *unused[2];
    void *state;
    const int *activation; /* the first of the options of ADD and MUL */
} Node;

typedef struct Context Context;
typedef struct Delegate Delegate;

typedef struct {
    Delegate *delegate;
    IntArray *nodes, *inputs, *outputs;
} Partition;

typedef struct {
    void *(*init)(Context *, const Partition *, size_t);
    void (*release)(Context *, void *);
    void *prepare;
    int (*invoke)(Context *, Node *);
    void *describe;
    int builtin_code;
    const char *name;
    int version;
    void *unused[6];
} Kernel;

struct Context {
    size_t tensor_count;
    int (*execution_plan)(Context *, IntArray **);
    Tensor *tensors;
    void *unused[4];
    int (*node_and_kernel)(Context *, int, Node **, Kernel **);
    int (*replace_nodes)(Context *, Kernel, const IntArray *, Delegate *);
};

struct Delegate {
    void *data;
    int (*prepare)(Context *, Delegate *);
    void *unused[14];
};
