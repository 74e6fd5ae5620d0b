/* A thread's FPU state. It stays in the thread's registers; the stub saves or loads it on request.
 */
#include <cpuid.h>
#include <string.h>
#include <sys/platform/x86.h>

#include "platform/internal.h"

enum {
    XSTATE_AVX = 2,
    XSTATE_HIGH_ZMM = 7,
    XSTATE_PKRU = 9,
    XSTATE_APX = 19
};
/* x87, SSE, AVX, AVX-512, PKRU and APX. AMX needs a permission that guests cannot get. */
#define FEATURES_KEPT UINT64_C(0x802e7)
#define CPUID_XSTATE 0xd
#define CONTROL_INITIAL 0x37f
#define MXCSR_INITIAL 0x1f80
#define MXCSR_MASK_DEFAULT 0xffbf

struct xsave_start {
    _Alignas(16) uint16_t control;
    uint8_t x87_status[22];
    uint32_t mxcsr, mxcsr_mask;
    uint8_t registers[480];
    uint64_t present;
    uint64_t reserved[7];
};

static uint32_t mxcsr_mask;

void fpu_probe(struct platform_info *info, struct stub_settings *settings)
{
    struct xsave_start image = {0};
    __asm__("fxsave64 %0" : "+m"(image));
    mxcsr_mask = image.mxcsr_mask ? image.mxcsr_mask : MXCSR_MASK_DEFAULT;
    info->fpu_bytes = sizeof(image);
    info->fpu_features = 3;
    settings->has_rdpid = CPU_FEATURE_PRESENT(RDPID);
    if (!CPU_FEATURE_PRESENT(OSXSAVE))
        return;

    uint32_t low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    settings->fpu_features = info->fpu_features = low & FEATURES_KEPT;
    /* CPUID is slow in a virtual machine, so ask only about the component that lies last. */
    static const unsigned last_first[] = {XSTATE_PKRU, XSTATE_HIGH_ZMM, XSTATE_APX, XSTATE_AVX};
    for (size_t i = 0; i < ARRAY_SIZE(last_first); i++) {
        if (info->fpu_features >> last_first[i] & 1) {
            uint32_t size, offset;
            __cpuid_count(CPUID_XSTATE, last_first[i], size, offset, low, high);
            info->fpu_bytes = offset + size;
            break;
        }
    }
    assert(info->fpu_bytes <= MAILBOX_FPU_BYTES);
}

int platform_get_fpu(struct platform_thread *thread, void *image)
{
    THREAD_GUARD(thread);
    int64_t err = thread_command(thread, COMMAND_SAVE_FPU);
    if (err < 0)
        return (int)err;
    memcpy(image, thread->mailbox->fpu, platform.info.fpu_bytes);
    return 0;
}

int platform_set_fpu(struct platform_thread *thread, const void *image)
{
    static const uint64_t zeroes[7];
    struct xsave_start start = {.control = CONTROL_INITIAL, .mxcsr = MXCSR_INITIAL};
    if (image) {
        memcpy(&start, image, sizeof(start));
        if (start.mxcsr & ~mxcsr_mask || start.present & ~platform.info.fpu_features ||
            memcmp(start.reserved, zeroes, sizeof(zeroes)) != 0)
            return -EINVAL;
    }
    memcpy(thread->mailbox->fpu, image ? image : &start,
           image ? platform.info.fpu_bytes : sizeof(start));
    thread->load_fpu = true;
    return 0;
}
