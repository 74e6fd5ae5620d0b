/* /proc/cpuinfo, from what CPUID tells any program. Each of the sandbox's CPUs is shown as one core
 * of one package, since the host's topology cannot be read from here. */
#include <cpuid.h>
#include <string.h>

#include "base/prefix.h"
#include "sentry/fs/proc/files.h"

#define EXTENDED 0x80000000U
#define CALIBRATION_NS NS_PER_MS
#define XSTATE_AVX 0x6U
#define XSTATE_AVX512 0xe6U

enum {
    EAX,
    EBX,
    ECX,
    EDX
};

struct leaf {
    uint32_t regs[4];
};

/* Linux's names for the bits of a register, from bit 0 up; "-" stands for one that it leaves out.
 */
static const struct {
    uint32_t leaf, subleaf;
    int reg;
    const char *names;
} features[] = {
    {1, 0, EDX,
     "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 pn clflush - dts "
     "acpi mmx fxsr sse sse2 ss ht tm ia64 pbe"},
    {EXTENDED + 1, 0, EDX,
     "- - - - - - - - - - - syscall - - - - - - - mp nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm "
     "3dnowext 3dnow"},
    {EXTENDED + 7, 0, EDX, "- - - - - - - - constant_tsc"},
    {EXTENDED + 7, 0, EDX, "- - - - - - - - nonstop_tsc"},
    {1, 0, ECX,
     "pni pclmulqdq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 cid sdbg fma cx16 xtpr pdcm - pcid "
     "dca sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave - avx f16c rdrand "
     "hypervisor"},
    {EXTENDED + 1, 0, ECX,
     "lahf_lm cmp_legacy svm extapic cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw ibs xop "
     "skinit wdt - lwp fma4 tce - nodeid_msr - tbm topoext"},
    {7, 0, EBX,
     "fsgsbase tsc_adjust - bmi1 hle avx2 - smep bmi2 erms invpcid rtm - - - - avx512f avx512dq "
     "rdseed adx smap avx512ifma - clflushopt clwb - avx512pf avx512er avx512cd sha_ni avx512bw "
     "avx512vl"},
    {13, 1, EAX, "xsaveopt xsavec xgetbv1 xsaves"},
    {7, 1, EAX, "- - - - avx_vnni avx512_bf16"},
    {EXTENDED + 8, 0, EBX, "clzero - xsaveerptr - - - - - - wbnoinvd"},
    {7, 0, ECX,
     "- avx512vbmi umip - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni avx512_bitalg "
     "- avx512_vpopcntdq - la57 - - - - - rdpid - - cldemote - movdiri movdir64b"},
    {7, 0, EDX,
     "- - avx512_4vnniw avx512_4fmaps fsrm - - - avx512_vp2intersect - - - - - serialize - "
     "tsxldtrk - - - - - - avx512_fp16"},
};

/* All zero if the processor lacks the leaf. */
static struct leaf query(uint32_t number, uint32_t subleaf)
{
    struct leaf leaf = {{0}};
    __get_cpuid_count(number, subleaf, &leaf.regs[EAX], &leaf.regs[EBX], &leaf.regs[ECX],
                      &leaf.regs[EDX]);
    return leaf;
}

/* Vector instructions are of no use unless the host saves their registers. */
static bool is_usable(const char *name)
{
    uint64_t needed = has_prefix(name, "avx512") ? XSTATE_AVX512
                      : has_prefix(name, "avx")  ? XSTATE_AVX
                                                 : 0;
    return name[0] != '-' && (platform_info()->fpu_features & needed) == needed;
}

static void print_flags(struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
        uint32_t bits = query(features[i].leaf, features[i].subleaf).regs[features[i].reg];
        for (const char *name = features[i].names; *name; bits >>= 1) {
            size_t length = strcspn(name, " ");
            if (bits & 1 && is_usable(name))
                buffer_printf(out, " %.*s", (int)length, name);
            name += length + (name[length] != '\0');
        }
    }
}

/* The rate of the time stamp counter. Each reading of it lies between two of the clock, and one
 * that was interrupted is taken again. */
static uint64_t measure_khz(void)
{
    int64_t times_ns[2] = {0};
    uint64_t counts[2];
    for (int i = 0; i < 2; i++) {
        int tries = 0;
        while (i && host_monotonic_ns() - times_ns[0] < CALIBRATION_NS)
            continue;
        do {
            times_ns[i] = host_monotonic_ns();
            counts[i] = __builtin_ia32_rdtsc();
        } while (host_monotonic_ns() - times_ns[i] > NS_PER_US && ++tries < 100);
    }
    return (counts[1] - counts[0]) * NS_PER_MS / (uint64_t)(times_ns[1] - times_ns[0]);
}

static void print_model(struct buffer *out, uint64_t khz)
{
    struct leaf vendor = query(0, 0);
    uint32_t signature = query(1, 0).regs[EAX];
    uint32_t family = signature >> 8 & 15, model = signature >> 4 & 15;
    if (family == 15)
        family += signature >> 20 & 255;
    if (family >= 6)
        model |= signature >> 12 & 0xf0;

    char brand[3 * sizeof(struct leaf) + 1] = "";
    for (uint32_t i = 0; i < 3; i++)
        memcpy(brand + i * sizeof(struct leaf), query(EXTENDED + 2 + i, 0).regs,
               sizeof(struct leaf));
    for (size_t end = strlen(brand); end && brand[end - 1] == ' ';)
        brand[--end] = '\0';

    buffer_printf(out,
                  "vendor_id\t: %.4s%.4s%.4s\ncpu family\t: %u\nmodel\t\t: %u\nmodel name\t: %s\n"
                  "stepping\t: %u\ncpu MHz\t\t: %u.%03u\ncache size\t: %u KB\n",
                  (char *)&vendor.regs[EBX], (char *)&vendor.regs[EDX], (char *)&vendor.regs[ECX],
                  family, model, brand + strspn(brand, " "), signature & 15, (unsigned)(khz / 1000),
                  (unsigned)(khz % 1000), query(EXTENDED + 6, 0).regs[ECX] >> 16);
}

static void print_abilities(struct buffer *out, uint64_t khz)
{
    uint32_t line_bytes = (query(1, 0).regs[EBX] >> 8 & 255) * 8;
    uint32_t address_bits = query(EXTENDED + 8, 0).regs[EAX];
    buffer_printf(out,
                  "fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %u\nwp\t\t: yes\nflags\t\t:",
                  query(0, 0).regs[EAX]);
    print_flags(out);
    buffer_printf(out,
                  "\nbogomips\t: %u.%02u\nclflush size\t: %u\ncache_alignment\t: %u\n"
                  "address sizes\t: %u bits physical, %u bits virtual\npower management:\n\n",
                  (unsigned)(khz / 500), (unsigned)(khz / 5 % 100), line_bytes, line_bytes,
                  address_bits & 255, address_bits >> 8 & 255);
}

void proc_print_cpuinfo(struct buffer *out)
{
    /* Kept, since CPUID is slow in a virtual machine. */
    static struct buffer model, abilities;
    if (!model.length || model.failed || abilities.failed) {
        uint64_t khz = measure_khz();
        buffer_cleanup(&model);
        buffer_cleanup(&abilities);
        print_model(&model, khz);
        print_abilities(&abilities, khz);
    }
    out->failed |= model.failed || abilities.failed;

    const struct platform_info *info = platform_info();
    for (int cpu = 0; !out->failed && (cpu = cpu_mask_next(info->cpus, cpu)) >= 0; cpu++)
        buffer_printf(out,
                      "processor\t: %d\n%sphysical id\t: 0\nsiblings\t: %u\ncore id\t\t: %d\n"
                      "cpu cores\t: %u\napicid\t\t: %d\ninitial apicid\t: %d\n%s",
                      cpu, model.data, info->cpu_count, cpu, info->cpu_count, cpu, cpu,
                      abilities.data);
}
