/* --secret: the guest gets a placeholder, and trusts the CA with which egress ends TLS. The values
 * are kept out of the sandbox_config, which is all that the sentry gets. */
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/policy/plan.h"
#include "egress/inspect.h"

#define PLACEHOLDER_PREFIX "stockade-secret-"
#define PLACEHOLDER_RANDOM_BYTES 16
#define SECRET_BYTES_MIN 8
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"};
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE", "CURL_CA_BUNDLE",      "GIT_SSL_CAINFO",    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",      "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"};

/* Only the certificates, since a user's bundle can hold a private key too. */
static const char *certificates_in(const char *text)
{
    struct buffer kept = {0};
    for (const char *end; (text = strstr(text, PEM_BEGIN)) && (end = strstr(text, "-----END "));
         text = end) {
        if (text_after(end, PEM_END))
            buffer_printf(&kept, "%.*s" PEM_END "\n", (int)(end - text), text);
    }
    return text_of(&kept);
}

void plan_trust(struct plan *plan)
{
    struct network_policy *network = plan->network;
    const char *system = system_bundles[0];
    for (size_t i = ARRAY_SIZE(system_bundles); i-- > 0;) {
        if (access(system_bundles[i], R_OK) == 0)
            system = system_bundles[i];
    }
    const char *own = user_variable("SSL_CERT_FILE");
    if (own)
        plan_check_named(plan, own, "SSL_CERT_FILE", false);
    network->roots_file = own ? own : system;
    const char *roots = text_read_file(network->roots_file);
    if (!roots)
        FAIL("cannot read \"%s\": %s; --secret needs root certificates to verify servers, so "
             "install them or name them in SSL_CERT_FILE",
             network->roots_file, error_text(errno));

    network->guest_bundle = plan->options->rootfs ? system_bundles[0] : system;
    plan_add_file(plan, network->guest_bundle, certificates_in(roots))->is_essential = true;
    for (size_t i = 0; i < ARRAY_SIZE(bundle_variables); i++)
        strings_add(&plan->variables,
                    text_format("%s=%s", bundle_variables[i], network->guest_bundle));
}

void policy_trust(struct policy *policy, const char *certificate)
{
    for (size_t i = 0; i < policy->sandbox.mount_count && policy->network.guest_bundle; i++) {
        struct mount_config *mount = &policy->mounts[i];
        if (mount->kind == MOUNT_MAKE_FILE &&
            strcmp(mount->path, policy->network.guest_bundle) == 0)
            mount->content = text_format("%s%s", mount->content, certificates_in(certificate));
    }
}

static const char *make_placeholder(void)
{
    uint8_t random[PLACEHOLDER_RANDOM_BYTES];
    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        FAIL("cannot make a placeholder for --secret: %s", error_text(errno));
    struct buffer text = {0};
    buffer_puts(&text, PLACEHOLDER_PREFIX);
    for (size_t i = 0; i < sizeof(random); i++)
        buffer_printf(&text, "%02x", random[i]);
    return text_of(&text);
}

static const char *find_value(const struct secret_option *option, const struct strings *given)
{
    const char *name = option->name;
    const char *value = getenv(name);
    const char *prefix = text_format("%s=", name);
    for (size_t i = 0; i < given->count; i++) {
        if (text_after(given->items[i], prefix))
            value = text_after(given->items[i], prefix);
    }
    if (!value) /* The name may be the secret itself, typed by mistake. */
        FAIL("the variable that --secret names for %s is not set; export it, or set it with "
             "--env-file, and give its name without a \"$\"",
             option->hosts.items[0]);
    if (strlen(value) < SECRET_BYTES_MIN || strlen(value) > INSPECT_SECRET_BYTES_MAX)
        FAIL("cannot use %s as a secret: its value must have %d to %d bytes", name,
             SECRET_BYTES_MIN, (int)INSPECT_SECRET_BYTES_MAX);
    for (const char *byte = value; *byte; byte++) {
        if ((unsigned char)*byte < ' ' || *byte == '\x7f')
            FAIL("cannot use %s as a secret: its value has a control character, such as a line "
                 "end, which no HTTP header can hold",
                 name);
    }
    return value;
}

void plan_secrets(struct plan *plan, struct strings *given)
{
    const struct network_options *options = &plan->options->network;
    for (size_t i = 0; i < options->secret_count; i++) {
        const struct secret_option *option = &options->secrets[i];
        struct secret secret = {option, make_placeholder(), find_value(option, given)};
        APPEND(plan->network->secrets, plan->network->secret_count, secret);
        strings_add(given, text_format("%s=%s", option->name, secret.placeholder));
    }
}

static void check_withheld(const struct sandbox_config *sandbox, const struct secret *secret)
{
    const char *name = secret->option->name;
    for (const char *const *word = sandbox->argv; *word; word++) {
        if (strstr(*word, secret->value))
            FAIL("the command holds the value of the secret %s; let the guest's shell expand it, "
                 "as in: sh -c 'echo \"$%s\"'",
                 name, name);
    }
    for (const char *const *variable = sandbox->envp; *variable; variable++) {
        if (strstr(*variable, secret->value))
            FAIL("the variable %.*s holds the value of the secret %s; leave it out, or give it to "
                 "--secret too",
                 (int)strcspn(*variable, "="), *variable, name);
    }
    for (size_t i = 0; i < sandbox->mount_count; i++) {
        const struct mount_config *mount = &sandbox->mounts[i];
        if (mount->content && strstr(mount->content, secret->value))
            FAIL("the guest's \"%s\" would hold the value of the secret %s; leave out the preset "
                 "or setting that puts it there",
                 mount->path, name);
    }
}

void plan_check_secrets(const struct plan *plan)
{
    for (size_t i = 0; i < plan->network->secret_count; i++)
        check_withheld(plan->sandbox, &plan->network->secrets[i]);
}
