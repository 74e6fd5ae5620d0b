/* Numbers, sizes and durations as users type them. */
#include "cli/units.h"

#include <inttypes.h>
#include <string.h>

#include "cli/text.h"

#define DIGITS "0123456789"
#define QUANTITY_MAX 0x1p62
#define MILLI 1000
#define MILLI_CPUS_MIN 10
#define MILLI_CPUS_MAX UINT64_C(4096000)
#define PIDS_MAX 4194304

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
            *out = (uint64_t)((long double)value + 0.5L);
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
        {"", NS_PER_SEC},          {"ns", 1},
        {"ms", NS_PER_MS},         {"s", NS_PER_SEC},
        {"m", 60 * NS_PER_SEC},    {"h", 3600 * NS_PER_SEC},
        {"d", 86400 * NS_PER_SEC}, {0},
    };
    return parse_quantity(text, units, ns);
}

bool parse_cpus(const char *text, uint64_t *milli_cpus)
{
    static const struct unit units[] = {{"", MILLI}, {0}};
    return parse_quantity(text, units, milli_cpus) && *milli_cpus >= MILLI_CPUS_MIN &&
           *milli_cpus <= MILLI_CPUS_MAX;
}

bool parse_pids(const char *text, uint64_t *count)
{
    return parse_number(text, PIDS_MAX, count) && *count > 0;
}

const char *format_number(uint64_t number)
{
    return text_format("%" PRIu64, number);
}

/* `units` falls to a factor of 1. */
static const char *format_quantity(uint64_t value, const struct unit *units)
{
    while (value % units->factor)
        units++;
    return text_format("%" PRIu64 "%s", value / units->factor, units->name);
}

const char *format_size(uint64_t bytes)
{
    static const struct unit units[] = {{"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1}};
    return format_quantity(bytes, units);
}

const char *format_duration(uint64_t ns)
{
    static const struct unit units[] = {{"h", 3600 * NS_PER_SEC},
                                        {"m", 60 * NS_PER_SEC},
                                        {"s", NS_PER_SEC},
                                        {"ms", NS_PER_MS},
                                        {"ns", 1}};
    return format_quantity(ns, units);
}

const char *format_cpus(uint64_t milli_cpus)
{
    return text_format("%.7g", (double)milli_cpus / MILLI);
}
