#!/bin/sh
# Put in front of each stand-in. None of them is a vendor's tool, and their timings are made up.
# The "network" takes 6x6 pixels and looks at the middle one: class 1 is red, 3 is green and 5 is blue.
# $TRAP picks a documented way to go wrong.
SIDE=6
MIDDLE=$((SIDE / 2 * SIDE + SIDE / 2))

die() { status=$1; shift; echo "$*" >&2; exit "$status"; }
size_of() { echo $(($(wc -c <"$1"))); }
crash() { kill -SEGV $$; }

# numbers FILE OFFSET COUNT [FORMAT]
numbers() { hexdump -v -s "$2" -n "$3" -e "${4:-1/1 \"%u \"}" "$1"; }
reversed() { echo "$3 $2 $1"; }

# The middle pixel of a 24-bit BMP, as red, green and blue.
bmp_pixel() {
    [ "$(numbers "$1" 0 2)" = "66 77 " ] || die 255 "not a BMP: $1"
    set -- "$1" $(numbers "$1" 18 8 '1/4 "%d "')
    reversed $(numbers "$1" $((54 + ($3 - 1 - $3 / 2) * (($2 * 3 + 3) / 4 * 4) + $2 / 2 * 3)) 3)
}

logits() {
    [ "$TRAP" = background ] && printf '%s ' -6
    echo "-4 $(($1 / 2)) -2 $(($2 / 2)) -3 $(($3 / 2)) -5 -1"
}

# The five best of some scores, as `index score` lines.
best_five() {
    echo "$*" | awk '{ for (rank = 0; rank < 5; rank++) { best = 0
        for (i = 1; i <= NF; i++) if (!(i in used) && (!best || $i + 0 > $best + 0)) best = i
        used[best] = 1; print best - 1, $best } }'
}

as_bytes() { for value; do printf "\\$(printf %o $((value & 255)))"; done; }

# Small whole numbers as little-endian float32.
as_floats() {
    for value; do
        sign=0 exponent=0
        [ "$value" -lt 0 ] && sign=32768 value=$((-value))
        while [ $((value >> exponent)) -gt 1 ]; do exponent=$((exponent + 1)); done
        high=$((value ? sign + ((126 + exponent) << 7) + (value << 7 >> exponent) : 0))
        as_bytes 0 0 $high $((high >> 8))
    done
}

# Floats between 0 and 1 in a file, as pixel values.
float_pixels() {
    for bits in $(numbers "$1" "$2" 12 '1/4 "%d "'); do
        printf '%d ' $(((bits % 8388608 + 8388608) * 255 >> (150 - (bits >> 23))))
    done
}
