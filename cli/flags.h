/* The table of flags. The command line, policy files and their schema, stored options, the help,
 * the manual and shell completion are all made from it. */
#pragma once

#include "cli/options.h"

/* Checks `value` and puts it into `options`, which keeps it. Returns NULL, or what is wrong. */
typedef const char *flag_taker(struct options *options, const char *value);
/* Adds the values that would give a flag's part of `options`. */
typedef void flag_giver(const struct options *options, struct strings *values);

/* What the field at a flag's offset is. */
enum flag_field {
    FIELD_NONE,
    FIELD_SWITCH, /* bool */
    FIELD_TEXT,   /* const char * */
    FIELD_LIST,   /* struct strings */
    FIELD_SIZE,   /* uint64_t, as are the rest */
    FIELD_DURATION,
    FIELD_CPUS,
    FIELD_PIDS,
};

enum flag_trait {
    REPEATS = 1,   /* a list in a policy file */
    HOST_PATH = 2, /* the value starts with a path of the host */
    NUMERIC = 4,   /* a policy file may give a number */
    ONE_RUN = 8,   /* a stored sandbox does not keep it */
    NO_KEY = 16,   /* a policy file cannot say it */
};

struct flag {
    const char *name;  /* and the key in a policy file */
    unsigned uses;     /* enum options_use */
    const char *value; /* its form; NULL for a switch */
    const char *help;
    char letter;
    unsigned traits;
    enum flag_field field;
    size_t offset;
    flag_taker *take; /* if the field's kind does not say it all */
    flag_giver *give;
    const char *heading; /* of the group that starts here */
};

extern const struct flag flags[];
extern const size_t flag_count;

/* NULL if there is none. */
const struct flag *flag_named(const char *name);
const struct flag *flag_of_letter(char letter);
bool flag_is(const struct flag *flag, const char *name);
/* The flag of `uses` whose name is the fewest edits from `name`, and at most `edits`; or NULL. */
const char *flag_nearest(const char *name, unsigned uses, size_t edits);
/* The values that it may have, if they are a few words. */
struct strings flag_choices(const struct flag *flag);
const char *use_name(enum options_use use);

/* As a flag_taker. A switch ignores `value`. */
MUST_CHECK const char *flag_take(const struct flag *flag, struct options *options,
                                 const char *value);
/* A switch that is on has one value. */
struct strings flag_values(const struct flag *flag, const struct options *options);
