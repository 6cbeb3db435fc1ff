/* Speaks MLPerf Tiny's serial protocol on QEMU's mps2-an385.
 *
 * The "model" takes a 32x32 RGB picture as uint8, as MLPerf's image classifier does, and gives each colour's
 * share of it. Pixels sent as int8 would turn the brightest colour into the darkest.
 */
#include <stdbool.h>
#include <stdint.h>

typedef volatile struct { uint32_t data, state, control, interrupts, divisor; } Uart;
typedef volatile struct { uint32_t control, value, reload; } Timer;

#define UART ((Uart *)0x40004000)
#define TIMER ((Timer *)0x40000000)
#define ENABLE_INTERRUPT (*(volatile uint32_t *)0xe000e100)
#define CLEAR_INTERRUPT (*(volatile uint32_t *)0xe000e280)

enum { TX_FULL = 1, RX_FULL = 2, TX_ON = 1, RX_ON = 2, RX_INTERRUPT_ON = 8, RX_INTERRUPT = 2 };
enum { TICKS_A_MICROSECOND = 25, CLASSES = 3, INPUT_SIZE = 32 * 32 * CLASSES, LONGEST_COMMAND = 80 };

static uint8_t input[INPUT_SIZE];
static uint32_t announced, loaded;
static volatile uint32_t totals[CLASSES];

static void send(char character) {
    while (UART->state & TX_FULL) {}
    UART->data = character;
}

/* Sleeps between characters, so that an idle emulator costs the host nothing. */
static char receive(void) {
    while (!(UART->state & RX_FULL)) {
        __asm__ volatile("wfi");
        UART->interrupts = RX_INTERRUPT;
        CLEAR_INTERRUPT = 1;
    }
    return UART->data;
}

static void send_number(uint32_t number) {
    if (number > 9) send_number(number / 10);
    send('0' + number % 10);
}

/* Sends text with `number` in place of its '#'. */
static void say(const char *text, uint32_t number) {
    for (; *text; text++) {
        if (*text == '\n') send('\r');
        if (*text == '#') send_number(number);
        else send(*text);
    }
}

static bool take_word(const char **text, const char *word) {
    const char *rest = *text;
    while (*word)
        if (*rest++ != *word++) return false;
    while (*rest == ' ') rest++;
    *text = rest;
    return true;
}

static uint32_t take_number(const char **text) {
    uint32_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) number = 10 * number + **text - '0';
    take_word(text, " ");
    return number;
}

static uint8_t nibble(char digit) { return digit <= '9' ? digit - '0' : (digit | ' ') - 'a' + 10; }

static void announce(uint32_t size) {
    loaded = 0;
    announced = size <= INPUT_SIZE ? size : 0;
    if (announced) say("m-[Expecting # bytes]\n", size);
    else say("e-[Supplied buffer size # exceeds maximum]\n", size);
}

static void load(const char *hex) {
    for (; hex[0] && hex[1] && loaded < announced; hex += 2) input[loaded++] = nibble(hex[0]) << 4 | nibble(hex[1]);
    if (loaded == announced) say("m-load-done\n", 0);
}

static void infer(uint32_t times) {
    while (times--) {
        for (int colour = 0; colour < CLASSES; colour++) totals[colour] = 0;
        for (int index = 0; index < INPUT_SIZE; index++) totals[index % CLASSES] += input[index];
    }
}

static void say_time(void) { say("m-lap-us-#\n", ~TIMER->value / TICKS_A_MICROSECOND); }

static void say_results(void) {
    uint32_t all = totals[0] + totals[1] + totals[2] + 1;
    say("m-results-[", 0);
    for (int colour = 0; colour < CLASSES; colour++) {
        uint32_t thousandths = 1000 * totals[colour] / all;
        say(thousandths < 10 ? "0.00#" : thousandths < 100 ? "0.0#" : "0.#", thousandths);
        say(colour + 1 < CLASSES ? "," : "]\n", 0);
    }
}

static void benchmark(const char *arguments) {
    uint32_t runs = take_number(&arguments), warmups = take_number(&arguments);
    if (loaded != INPUT_SIZE) {
        say("Input db has # elemented, ", loaded);
        say("expected #\n", INPUT_SIZE);
    }
    say("m-warmup-start-#\n", warmups);
    infer(warmups);
    say("m-warmup-done\nm-infer-start-#\n", runs);
    say_time();
    infer(runs);
    say_time();
    say("m-infer-done\n", 0);
    say_results();
}

static void obey(const char *command) {
    if (take_word(&command, "name")) say("m-name-dut-[emulated-cortex-m3]\n", 0);
    else if (take_word(&command, "profile")) say("m-profile-[npu-farm test firmware]\nm-model-[ic01]\n", 0);
    else if (take_word(&command, "timestamp")) say_time();
    else if (take_word(&command, "results")) say_results();
    else if (take_word(&command, "db load")) announce(take_number(&command));
    else if (take_word(&command, "db")) load(command);
    else if (take_word(&command, "infer")) benchmark(command);
    else if (*command) say("e-[Unknown command]\n", 0);
}

void reset(void) {
    /* A pending interrupt wakes the core even while it is masked, so no handler is needed. */
    __asm__ volatile("cpsid i");
    UART->divisor = 25000000 / 115200;
    UART->control = TX_ON | RX_ON | RX_INTERRUPT_ON;
    ENABLE_INTERRUPT = 1;
    TIMER->reload = TIMER->value = UINT32_MAX;
    TIMER->control = 1;

    say("m-timestamp-mode-performance\nm-init-done\n", 0);
    for (;;) {
        char command[LONGEST_COMMAND + 1];
        int length = 0;
        say("m-ready\n", 0);
        for (char next; (next = receive()) != '%';)
            if (length < LONGEST_COMMAND) command[length++] = next;
        command[length] = 0;
        obey(command);
    }
}

/* The top of the stack, then where to start. */
__attribute__((section(".vectors"), used)) static const void *const vectors[] = {(void *)0x20010000, reset};
