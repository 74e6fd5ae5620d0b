# A target is libFuzzer's with STOCKADE_FUZZ, and its test then fuzzes briefly. In other builds it
# only replays the inputs in seeds/NAME, which include each finding.
function(add_fuzz_target name)
    add_executable(fuzz-${name} ${ARGN})
    set(seeds ${CMAKE_SOURCE_DIR}/tests/fuzz/seeds/${name})
    if(STOCKADE_FUZZ)
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
        add_test(NAME fuzz/${name}
                 COMMAND ${CMAKE_SOURCE_DIR}/tests/fuzz/briefly $<TARGET_FILE:fuzz-${name}> ${seeds})
    else()
        target_sources(fuzz-${name} PRIVATE ${CMAKE_SOURCE_DIR}/tests/fuzz/replay.c)
        add_test(NAME fuzz/${name} COMMAND fuzz-${name} ${seeds})
    endif()
    set_tests_properties(fuzz/${name} PROPERTIES TIMEOUT 300)
endfunction()

# The code under test as a shared library, whose data snapshot.c can put back after each input.
function(add_fuzzed_library name)
    add_library(fuzzed-${name} SHARED ${ARGN})
    target_link_options(fuzzed-${name} PRIVATE LINKER:-Bsymbolic)
    target_link_libraries(fuzz-${name} PRIVATE fuzzed-${name} fuzz_support)
    set_target_properties(fuzz-${name} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

# Calls of each symbol go to __wrap_SYMBOL instead.
function(wrap_symbols target)
    foreach(symbol ${ARGN})
        target_link_options(${target} PRIVATE LINKER:--wrap=${symbol})
    endforeach()
endfunction()

add_library(fuzz_support STATIC support.c snapshot.c)
target_link_libraries(fuzz_support PUBLIC base)
if(STOCKADE_FUZZ)
    set_source_files_properties(support.c cli/main.c gofer/tree.c PROPERTIES
                                COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()

add_subdirectory(syscalls)

add_fuzz_target(platform platform/main.c platform/code.c platform/mailbox.c)
target_link_libraries(fuzz-platform PRIVATE platform fuzz_support abi Zydis pthread)
wrap_symbols(fuzz-platform workers_send)

get_target_property(sources stockade-gofer SOURCES)
list(FILTER sources EXCLUDE REGEX "/(main|serve|jail)\\.c$")
add_fuzz_target(gofer gofer/main.c gofer/tree.c ${sources})
target_link_libraries(fuzz-gofer PRIVATE fuzz_support store pthread)

add_fuzz_target(streams streams.c)
target_link_libraries(fuzz-streams PRIVATE fuzz_support egress)

get_target_property(sources egress SOURCES)
list(FILTER sources EXCLUDE REGEX "/channel\\.c$")
add_library(offline_egress STATIC ${sources})
add_fuzz_target(egress egress/main.c egress/network.c)
set_source_files_properties(egress/main.c ${sources} PROPERTIES
                            COMPILE_OPTIONS "-include;tests/fuzz/egress/fake_calls.h")
target_link_libraries(fuzz-egress PRIVATE offline_egress fuzz_support ssl crypto cares http_parser)
wrap_symbols(fuzz-egress socket connect ares_getaddrinfo ares_query ares_freeaddrinfo
             host_monotonic_ns)

function(add_cli_target name)
    add_fuzz_target(${name} cli/main.c)
    add_fuzzed_library(${name} ${ARGN})
    target_link_libraries(fuzz-${name} PRIVATE json-c)
    target_link_libraries(fuzzed-${name} PRIVATE fuzz_support cli)
    target_link_options(fuzzed-${name} PRIVATE LINKER:--exclude-libs,ALL)
    wrap_symbols(fuzzed-${name} malloc calloc realloc reallocarray free vasprintf __vasprintf_chk
                 getcwd realpath mmap json_tokener_parse_ex exit)
endfunction()

add_cli_target(config cli/config.c)
add_cli_target(control cli/control.c)
wrap_symbols(fuzzed-control plugin_at host_monotonic_ns ppoll fstatat kill sigaction setitimer)
add_cli_target(stored cli/stored.c cli/journal.c)
target_link_libraries(fuzzed-stored PRIVATE git2 crypto z)
wrap_symbols(fuzzed-stored policy_make objects_open)
