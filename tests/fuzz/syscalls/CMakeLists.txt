# Every constant of the ABI is a likely argument.
file(GLOB headers CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/abi/*.h)
set(constants "")
foreach(header ${headers})
    file(STRINGS ${header} lines REGEX "^#define LINUX_[A-Z0-9_]+ (0x[0-9a-f]+|[0-9]+)U?( |$)")
    foreach(line ${lines})
        if(line MATCHES "^#define [A-Z0-9_]+ ([^ ]+)")
            list(APPEND constants ${CMAKE_MATCH_1})
        endif()
    endforeach()
endforeach()
list(REMOVE_DUPLICATES constants)
list(LENGTH constants count)
list(JOIN constants ",\n" constants)
file(CONFIGURE OUTPUT abi_constants.c CONTENT "#include <stddef.h>\n#include <stdint.h>
const uint64_t abi_constants[] = {@constants@};\nconst size_t abi_constant_count = @count@;\n")

# Fibers keep their spare stacks from one input to the next, so they are outside the library.
set(base ${CMAKE_SOURCE_DIR}/base)
add_library(fuzzed_fibers SHARED ${base}/fiber.c ${base}/kernel_lock.c ${base}/x86_64/switch.S)

add_library(fuzz_harness OBJECT boot.c calls.c fake_host.c fake_platform.c fake_space.c recipes.c
            ${CMAKE_CURRENT_BINARY_DIR}/abi_constants.c
            ${CMAKE_SOURCE_DIR}/platform/x86_64/decode.c ${CMAKE_SOURCE_DIR}/platform/x86_64/site.c)

function(add_sentry_target name session)
    add_fuzz_target(${name} main.c)
    add_fuzzed_library(${name} ${session})
    target_link_libraries(fuzzed-${name} PRIVATE fuzz_harness fuzzed_fibers sentry)
    wrap_symbols(fuzzed-${name} malloc calloc realloc free fiber_new log_error host_monotonic_ns
                 host_clock_ns host_random gofer_make_memory gofer_reopen_memory_read_only hostfs_new
                 hostfs_may_change)
endfunction()

add_sentry_target(syscalls session.c)
add_sentry_target(programs ../programs.c)
if(STOCKADE_FUZZ)
    set_source_files_properties(main.c fake_host.c fake_space.c PROPERTIES
                                COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
