/* The JSON Schema of policy files, from the table of flags. It gives keys and types; the forms of
 * values are checked when a file is read. */
#include <string.h>

#include "cli/json_values.h"
#include "cli/policy/file.h"

static const char frame[] =
    "{\"$schema\": \"https://json-schema.org/draft/2020-12/schema\","
    " \"title\": \"Stockade policy\", \"type\": \"object\", \"required\": [\"version\"],"
    " \"additionalProperties\": false,"
    " \"properties\": {\"$schema\": {\"type\": \"string\"}, \"version\": {\"const\": %d}}}";

static const char *type_of(const struct flag *flag)
{
    if (!flag->value)
        return "\"type\": [\"boolean\", \"null\"]";
    if (flag->traits & REPEATS)
        return "\"type\": [\"array\", \"null\"], \"items\": {\"type\": \"string\", \"minLength\": "
               "1}";
    struct strings choices = flag_choices(flag);
    if (choices.count)
        return text_format("\"enum\": [\"%s\", null]", text_join(&choices, "\", \""));
    return text_format("\"type\": [\"string\", %s\"null\"], \"minLength\": 1",
                       flag->traits & NUMERIC ? "\"number\", " : "");
}

json_object *policy_schema(void)
{
    json_object *schema = json_tokener_parse(text_format(frame, POLICY_VERSION));
    json_object *properties = json_object_object_get(schema, "properties");
    for (const struct flag *flag = flags; flag < flags + flag_count; flag++) {
        if (flag->traits & NO_KEY)
            continue;
        json_object *property = json_tokener_parse(text_format("{%s}", type_of(flag)));
        json_put_unless_empty(property, "description",
                              flag->value ? text_format("%s: %s", flag->value, flag->help)
                                          : flag->help);
        json_put(properties, flag->name, property);
    }
    return schema;
}
