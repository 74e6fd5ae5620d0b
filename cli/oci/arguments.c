/* Matches words against a table of flags. */
#include "cli/oci/arguments.h"

#include <string.h>

#include "cli/oci/runtime.h"

static const struct argument *find_flag(const struct argument *flags, const char *name)
{
    if (strcmp(name, "help") == 0 || strcmp(name, "h") == 0)
        oci_help();
    for (; flags->name; flags++) {
        if (strcmp(name, flags->name) == 0 || (name[0] && !name[1] && name[0] == flags->letter))
            return flags;
    }
    FAIL("flag provided but not defined: -%s; see `stockade-oci --help`", name);
}

/* Returns the word after the flag and its value. */
static const char *const *take_flag(const char *const *words, const struct argument *flags)
{
    const char *word = *words++;
    word += word[1] == '-' ? 2 : 1;
    int length = (int)strcspn(word, "=");
    const struct argument *flag = find_flag(flags, text_format("%.*s", length, word));
    const char *value = word[length] ? word + length + 1 : NULL;
    if (!flag->value && !flag->values) {
        if (value && strcmp(value, "true") != 0 && strcmp(value, "false") != 0)
            FAIL("--%s takes true or false, not \"%s\"", flag->name, value);
        if (flag->is_on)
            *flag->is_on = !value || strcmp(value, "true") == 0;
        return words;
    }
    if (!value && !(value = *words++))
        FAIL("--%s needs a value", flag->name);
    if (flag->value)
        *flag->value = value;
    else
        strings_add(flag->values, value);
    return words;
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

const char *const *arguments_take_leading(const char *const *words, const struct argument *flags)
{
    while (*words && is_flag(*words)) {
        if (strcmp(*words, "--") == 0)
            return words + 1;
        words = take_flag(words, flags);
    }
    return words;
}

const char *const *arguments_take(const char *const *words, const struct argument *flags,
                                  size_t least, size_t most)
{
    struct strings others = {0};
    while (*(words = arguments_take_leading(words, flags)))
        strings_add(&others, *words++);
    if (others.count < least)
        FAIL("the container id is missing; see `stockade-oci --help`");
    if (others.count > most)
        FAIL("unexpected argument \"%s\"; see `stockade-oci --help`", others.items[most]);
    return others.count ? others.items : words;
}

bool arguments_want_json(const char *format)
{
    if (format && strcmp(format, "json") != 0 && strcmp(format, "table") != 0)
        FAIL("--format takes table or json, not \"%s\"", format);
    return format && strcmp(format, "json") == 0;
}
