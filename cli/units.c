/* Numbers, sizes and durations as users type them. */
#include "cli/units.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define QUANTITY_MAX 0x1p62

struct unit {
    const char *name; /* NULL ends a table */
    uint64_t factor;
};

bool parse_number(const char *text, uint64_t max, uint64_t *out)
{
    if (!*text || text[strspn(text, DIGITS)])
        return false;
    errno = 0;
    *out = strtoull(text, NULL, 10);
    return errno == 0 && *out <= max;
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *out)
{
    char *suffix = NULL;
    double number = strtod(text, &suffix);
    if (suffix == text || suffix != text + strspn(text, DIGITS "."))
        return false;
    for (; units->name; units++) {
        double value = number * (double)units->factor;
        if (strcasecmp(suffix, units->name) == 0 && value >= 1 && value <= QUANTITY_MAX) {
            *out = (uint64_t)value;
            return true;
        }
    }
    return false;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},      {"b", 1},         {"k", KIB},        {"kb", KIB},        {"kib", KIB},
        {"m", MIB},   {"mb", MIB},      {"mib", MIB},      {"g", GIB},         {"gb", GIB},
        {"gib", GIB}, {"t", GIB << 10}, {"tb", GIB << 10}, {"tib", GIB << 10}, {0},
    };
    return parse_quantity(text, units, bytes);
}

bool parse_duration(const char *text, uint64_t *ns)
{
    static const struct unit units[] = {
        {"", NS_PER_SEC},
        {"ms", NS_PER_MS},
        {"s", NS_PER_SEC},
        {"m", 60 * NS_PER_SEC},
        {"h", 3600 * NS_PER_SEC},
        {"d", 86400 * NS_PER_SEC},
        {0},
    };
    return parse_quantity(text, units, ns);
}
