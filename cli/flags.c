/* Finds flags in the table, and moves their values into and out of the options. */
#include "cli/flags.h"

#include <string.h>

#include "cli/flag_values.h"
#include "cli/units.h"

static const struct quantity {
    bool (*parse)(const char *text, uint64_t *out);
    const char *(*format)(uint64_t value);
    const char *form;
} quantities[] = {
    [FIELD_SIZE] = {parse_size, format_size, SIZE_FORM},
    [FIELD_DURATION] = {parse_duration, format_duration, DURATION_FORM},
    [FIELD_CPUS] = {parse_cpus, format_cpus, CPUS_FORM},
    [FIELD_PIDS] = {parse_pids, format_number, PIDS_FORM},
};

bool flag_is(const struct flag *flag, const char *name)
{
    return strcmp(flag->name, name) == 0;
}

const struct flag *flag_named(const char *name)
{
    for (size_t i = 0; i < flag_count; i++) {
        if (flag_is(&flags[i], name))
            return &flags[i];
    }
    return NULL;
}

const struct flag *flag_of_letter(char letter)
{
    for (size_t i = 0; i < flag_count; i++) {
        if (flags[i].letter == letter)
            return &flags[i];
    }
    return NULL;
}

const char *flag_nearest(const char *name, unsigned uses, size_t edits)
{
    struct strings names = {0};
    for (size_t i = 0; i < flag_count; i++) {
        if (flags[i].uses & uses)
            strings_add(&names, flags[i].name);
    }
    return text_nearest(name, &names, edits);
}

struct strings flag_choices(const struct flag *flag)
{
    bool has_choices = flag->value && strchr(flag->value, '|') && !strchr(flag->value, '[');
    return has_choices ? text_split(flag->value, '|') : (struct strings){0};
}

const char *use_name(enum options_use use)
{
    static const char *const names[] = {[FOR_RUN] = "run",
                                        [FOR_START] = "start",
                                        [FOR_EXEC] = "exec",
                                        [FOR_UPDATE] = "update",
                                        [FOR_POLICY] = "policy"};
    return names[use];
}

const char *flag_take(const struct flag *flag, struct options *options, const char *value)
{
    if (flag->take)
        return flag->take(options, value);
    void *field = (char *)options + flag->offset;
    if (flag->field == FIELD_SWITCH)
        *(bool *)field = true;
    else if (flag->field == FIELD_TEXT)
        *(const char **)field = value;
    else if (flag->field == FIELD_LIST)
        strings_add(field, value);
    else if (flag->field != FIELD_NONE && !quantities[flag->field].parse(value, field))
        return bad_value(text_format("--%s", flag->name), value, quantities[flag->field].form);
    return NULL;
}

struct strings flag_values(const struct flag *flag, const struct options *options)
{
    struct strings values = {0};
    const void *field = (const char *)options + flag->offset;
    if (flag->give)
        flag->give(options, &values);
    else if (flag->field == FIELD_SWITCH && *(const bool *)field)
        strings_add(&values, "");
    else if (flag->field == FIELD_TEXT && *(const char *const *)field)
        strings_add(&values, *(const char *const *)field);
    else if (flag->field == FIELD_LIST)
        values = *(const struct strings *)field;
    else if (flag->field >= FIELD_SIZE && *(const uint64_t *)field)
        strings_add(&values, quantities[flag->field].format(*(const uint64_t *)field));
    return values;
}
