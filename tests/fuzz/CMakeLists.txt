# A target is libFuzzer's with STOCKADE_FUZZ, and its test then fuzzes briefly. In other builds it
# only replays the inputs in seeds/NAME, which include each finding.
function(add_fuzz_target name)
    add_executable(fuzz-${name} ${ARGN})
    set(seeds ${CMAKE_SOURCE_DIR}/tests/fuzz/seeds/${name})
    if(STOCKADE_FUZZ)
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
        file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/corpus/${name})
        add_test(NAME fuzz/${name}
                 COMMAND fuzz-${name} -seed=1 -runs=2000 ${CMAKE_BINARY_DIR}/corpus/${name} ${seeds})
    else()
        target_sources(fuzz-${name} PRIVATE ${CMAKE_SOURCE_DIR}/tests/fuzz/replay.c)
        add_test(NAME fuzz/${name} COMMAND fuzz-${name} ${seeds})
    endif()
    set_tests_properties(fuzz/${name} PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(syscalls)
