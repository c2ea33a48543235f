#include <stddef.h>
#include <stdint.h>

/* Writes the positions at which `signal` rises above `level` to `found`, and returns how many there are. */
size_t onsets(const float *signal, ptrdiff_t stride, size_t length, float level, int64_t *found) {
    size_t count = 0;
    int was_above = 0;
    for (size_t at = 0; at < length; at++) {
        int is_above = signal[(ptrdiff_t)at * stride] > level;
        if (is_above && !was_above)
            found[count++] = (int64_t)at;
        was_above = is_above;
    }
    return count;
}
