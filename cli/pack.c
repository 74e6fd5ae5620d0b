/* Packs the sentry's configuration. Each pointer is replaced, so the result tells nothing of where
 * the supervisor's memory lies. */
#include "cli/pack.h"

#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/text.h"

#define SANDBOX_FIELD(name)                                                                        \
    (sizeof(struct packed_header) + offsetof(struct boot_config, sandbox.name))
#define COMMAND_FIELD(name) (sizeof(struct packed_header) + offsetof(struct command_config, name))

#define PACKED_COMMAND_BYTES_MAX (32 * MIB)

struct packer {
    struct buffer bytes;
    uint64_t *pointers;
    size_t pointer_count;
};

static size_t append(struct packer *packer, const void *data, size_t size)
{
    static const char padding[alignof(uint64_t)];
    size_t offset = ALIGN_UP(packer->bytes.length, sizeof(padding));
    buffer_append(&packer->bytes, padding, offset - packer->bytes.length);
    buffer_append(&packer->bytes, data, size);
    return offset;
}

static void store(struct packer *packer, size_t field, uint64_t value)
{
    memcpy((char *)text_of(&packer->bytes) + field, &value, sizeof(value));
}

/* Appends what the pointer at offset `field` points to, and returns where. */
static size_t follow(struct packer *packer, size_t field, const void *data, size_t size)
{
    if (!data)
        return 0;
    size_t offset = append(packer, data, size);
    store(packer, field, offset);
    APPEND(packer->pointers, packer->pointer_count, field);
    return offset;
}

static void follow_text(struct packer *packer, size_t field, const char *text)
{
    follow(packer, field, text, text ? strlen(text) + 1 : 0);
}

static void follow_list(struct packer *packer, size_t field, const char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    size_t offset = follow(packer, field, list, (count + 1) * sizeof(*list));
    for (size_t i = 0; i < count; i++)
        follow_text(packer, offset + i * sizeof(*list), list[i]);
}

static void follow_mounts(struct packer *packer, const struct mount_config *mounts, size_t count)
{
    size_t offset = follow(packer, SANDBOX_FIELD(mounts), mounts, count * sizeof(*mounts));
    for (size_t i = 0; i < count; i++, offset += sizeof(*mounts)) {
        follow_text(packer, offset + offsetof(struct mount_config, path), mounts[i].path);
        follow_text(packer, offset + offsetof(struct mount_config, content), mounts[i].content);
    }
}

static void begin(struct packer *packer, const void *config, size_t size)
{
    append(packer, &(struct packed_header){0}, sizeof(struct packed_header));
    append(packer, config, size);
}

int memfd_of_size(size_t size)
{
    AUTO(fd) int memfd = memfd_create("stockade-packed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memfd < 0 || ftruncate(memfd, (off_t)size) < 0 ||
        fcntl(memfd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;
    return fd_take(&memfd);
}

int memfd_with(const void *bytes, size_t length)
{
    AUTO(fd) int memfd = memfd_of_size(length);
    int64_t written = memfd < 0 ? memfd : host_call(SYS_write, memfd, bytes, length);
    if (written != (int64_t)length)
        return written < 0 ? (int)written : -EFBIG;
    return fd_take(&memfd);
}

static int finish(struct packer *packer, size_t most_bytes)
{
    size_t table = append(packer, packer->pointers, packer->pointer_count * sizeof(uint64_t));
    store(packer, offsetof(struct packed_header, pointers_at), table);
    store(packer, offsetof(struct packed_header, pointer_count), packer->pointer_count);
    size_t length = packer->bytes.length;
    int memfd = length > most_bytes ? -E2BIG : memfd_with(packer->bytes.data, length);
    buffer_cleanup(&packer->bytes);
    free(packer->pointers);
    return memfd;
}

int config_pack(const struct boot_config *config)
{
    const struct sandbox_config *sandbox = &config->sandbox;
    struct packer packer = {0};
    begin(&packer, config, sizeof(*config));
    store(&packer, SANDBOX_FIELD(argv), 0);
    store(&packer, SANDBOX_FIELD(envp), 0);
    follow_text(&packer, SANDBOX_FIELD(cwd), sandbox->cwd);
    follow_text(&packer, SANDBOX_FIELD(hostname), sandbox->hostname);
    follow(&packer, SANDBOX_FIELD(groups), sandbox->groups,
           sandbox->group_count * sizeof(*sandbox->groups));
    follow(&packer, SANDBOX_FIELD(seccomp.steps), sandbox->seccomp.steps,
           sandbox->seccomp.length * sizeof(*sandbox->seccomp.steps));
    if (sandbox->sysctls)
        follow_list(&packer, SANDBOX_FIELD(sysctls), sandbox->sysctls);
    follow_mounts(&packer, sandbox->mounts, sandbox->mount_count);

    int memfd = finish(&packer, SIZE_MAX);
    if (memfd < 0)
        FAIL("cannot write the sandbox's configuration: %s; check `ulimit -f` and `ulimit -n`",
             error_text(memfd));
    return memfd;
}

int command_pack(const struct command_config *config)
{
    struct packer packer = {0};
    begin(&packer, config, sizeof(*config));
    follow_list(&packer, COMMAND_FIELD(argv), config->argv);
    follow_list(&packer, COMMAND_FIELD(envp), config->envp);
    follow_text(&packer, COMMAND_FIELD(program), config->program);
    follow_text(&packer, COMMAND_FIELD(cwd), config->cwd);
    follow(&packer, COMMAND_FIELD(groups), config->groups,
           config->group_count * sizeof(*config->groups));
    return finish(&packer, PACKED_COMMAND_BYTES_MAX);
}

static bool relocate(char *base, size_t size)
{
    const struct packed_header header = *(const struct packed_header *)base;
    if (header.pointers_at > size || header.pointers_at % sizeof(uint64_t) ||
        header.pointer_count > (size - header.pointers_at) / sizeof(uint64_t))
        return false;
    const uint64_t *places = (const uint64_t *)(base + header.pointers_at);
    for (uint64_t i = 0; i < header.pointer_count; i++) {
        if (places[i] >= header.pointers_at || places[i] % sizeof(uint64_t))
            return false;
        uintptr_t *pointer = (uintptr_t *)(base + places[i]);
        if (*pointer > size)
            return false;
        *pointer += (uintptr_t)base;
    }
    const struct command_config *config = (const struct command_config *)(base + sizeof(header));
    return config->argv && config->envp && config->cwd;
}

struct command_config *command_unpack(int memfd)
{
    struct stat status;
    size_t size = fstat(memfd, &status) < 0 ? 0 : (size_t)status.st_size;
    if (size < sizeof(struct packed_header) + sizeof(struct command_config) ||
        size > PACKED_COMMAND_BYTES_MAX)
        return NULL;
    char *base = calloc(1, size + 2 * sizeof(uint64_t)); /* The zeros end any text or list. */
    if (base && pread(memfd, base, size, 0) == (ssize_t)size && relocate(base, size))
        return (struct command_config *)(base + sizeof(struct packed_header));
    free(base);
    return NULL;
}

void command_unpacked_free(struct command_config *config)
{
    free((char *)config - sizeof(struct packed_header));
}
