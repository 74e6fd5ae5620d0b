/* The parser of config.json, on buffers. */
#include <string.h>

#include "abi/fs.h"
#include "cli/oci/config.h"
#include "syscall-tests/testing.h"

/* With ' for ". */
static const char whole[] =
    "{'ociVersion': '1.2.0', 'root': {'path': 'tree', 'readonly': true}, 'future': [1, {}],"
    " 'process': {'args': ['sh'], 'cwd': '/', 'user': {'uid': 4294967294, 'additionalGids': [3]},"
    "  'rlimits': [{'type': 'RLIMIT_NOFILE', 'soft': 5, 'hard': 18446744073709551615}],"
    "  'capabilities': {'permitted': ['CAP_KILL', 'CAP_NEW'], 'ambient': ['CAP_KILL']}},"
    " 'mounts': [{'destination': 'a/../b//', 'source': 'data', 'options': ['rw', 'rbind', 'ro']},"
    "  {'destination': '/t', 'type': 'tmpfs', 'options': ['mode=0750', 'size=3m', 'uid=7']}],"
    " 'hooks': {'poststop': [{'path': '/bin/x', 'timeout': 2}]}, 'annotations': null,"
    " 'linux': {'namespaces': [{'type': 'network', 'path': '/n'}, {'type': 'time'}],"
    "  'sysctl': {'net/ipv4/conf/eth0.1/x': '1'},"
    "  'resources': {'pids': {'limit': -7}, 'memory': {'limit': 9, 'swap': -1},"
    "   'blockIO': {'throttleReadBpsDevice': [{'major': 8, 'minor': 1, 'rate': 50}]}}}}";

static char *quoted(const char *text)
{
    char *json = text_format("%s", text);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    return json;
}

static void a_whole_configuration_is_read(void **state)
{
    (void)state;
    struct oci_config config = {0};
    assert_null(oci_config_parse(quoted(whole), strlen(whole), "/bundle", &config));
    assert_string_equal(config.root, "/bundle/tree");
    assert_int_equal(config.process.uid, UINT32_MAX - 1);
    assert_int_equal(config.process.umask, 022);
    assert_memory_equal(&config.process.rlimits[LINUX_RLIMIT_NOFILE],
                        (&(struct linux_rlimit){5, UINT64_MAX}), sizeof(struct linux_rlimit));
    assert_int_equal(config.process.capabilities.permitted, 1 << 5);
    assert_int_equal(config.process.capabilities.ambient, 0);

    assert_int_equal(config.mount_count, 2);
    assert_string_equal(config.mounts[0].destination, "/b");
    assert_string_equal(config.mounts[0].source, "/bundle/data");
    assert_true(config.mounts[0].is_recursive && (config.mounts[0].flags & LINUX_MS_RDONLY));
    assert_int_equal(config.mounts[1].mode, 0750);
    assert_int_equal(config.mounts[1].size, 3 * MIB);

    assert_string_equal(config.hooks[OCI_HOOK_POSTSTOP].items[0].args.items[0], "/bin/x");
    assert_string_equal(config.namespaces[OCI_NS_NETWORK].path, "/n");
    assert_false(config.namespaces[OCI_NS_PID].is_listed);
    assert_string_equal(config.sysctls.items[0].key, "net.ipv4.conf.eth0/1.x");
    assert_int_equal(config.resources.common.pids, CGROUP_UNLIMITED);
    assert_int_equal(config.resources.v2_files.count, 1);
    assert_string_equal(config.resources.v2_files.items[0].key, "io.max");
    assert_string_equal(config.resources.v2_files.items[0].value, "8:1 rbps=50");
}

static void every_truncation_is_an_error(void **state)
{
    (void)state;
    const char *json = quoted(whole);
    for (size_t length = 0; length < strlen(json); length++)
        assert_non_null(oci_config_parse(json, length, "/bundle", &(struct oci_config){0}));
}

/* Each key in turn gets a value of every type, and its own value goes to an unknown key. */
static void a_value_of_any_type_gives_a_configuration_or_an_error(void **state)
{
    (void)state;
    static const char *const values[] = {"null", "-1", "1.5", "\"\"", "[null]", "{}", "true"};
    const char *json = quoted(whole);
    for (const char *colon = json; (colon = strstr(colon, "\": ")); colon++) {
        for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
            const char *text =
                text_format("%.*s\": %s, \"other%s", (int)(colon - json), json, values[i], colon);
            struct oci_config config = {0};
            const char *fault = oci_config_parse(text, strlen(text), "/bundle", &config);
            assert_true(fault ? !strstr(fault, "not JSON")
                              : config.process.args.count && config.process.cwd[0] == '/');
        }
    }
}

static void an_error_names_its_place(void **state)
{
    (void)state;
    const char *text = quoted("{'blockIO': {'weightDevice': [{}, {'major': '8'}]}}");
    assert_string_equal(oci_resources_parse(text, strlen(text), &(struct oci_resources){0}),
                        "blockIO.weightDevice[1].major: it must be an integer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_configuration_is_read),
        cmocka_unit_test(every_truncation_is_an_error),
        cmocka_unit_test(a_value_of_any_type_gives_a_configuration_or_an_error),
        cmocka_unit_test(an_error_names_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
