set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Each file is one cmocka program. It links only the objects of these archives that it uses.
add_library(sentry_archive STATIC $<TARGET_OBJECTS:sentry>)
file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(unit-${name} ${source})
    target_link_libraries(unit-${name} PRIVATE cli sentry_archive platform
                          guest_filters guest_rules sentry_filters sentry_rules gofer_filters gofer_rules
                          abi base cmocka pthread)
    if(name MATCHES "^egress_")
        target_link_libraries(unit-${name} PRIVATE egress)
    endif()
    set(tier)
    set(seconds 120)
    if(name MATCHES "^slow_")
        set(tier CONFIGURATIONS slow)
        set(seconds 3600)
    endif()
    add_test(NAME unit/${name} COMMAND unit-${name} ${tier})
    # Many call the supervisor's code, which frees no string.
    set_tests_properties(unit/${name} PROPERTIES TIMEOUT ${seconds}
                         ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endforeach()

target_link_libraries(unit-host_filters PRIVATE egress_filters egress_rules)
if(STOCKADE_SANITIZE OR STOCKADE_COVERAGE) # Their tables keep unused code from being dropped.
    foreach(name containers host_cache)
        target_link_options(unit-${name} PRIVATE LINKER:--unresolved-symbols=ignore-in-object-files)
    endforeach()
endif()
target_link_libraries(unit-sites PRIVATE Zydis)
target_link_libraries(unit-review_inputs PRIVATE crypto)
add_dependencies(unit-egress_protocol stockade-egress)

add_subdirectory(coverage)
add_subdirectory(fuzz)

# One entry for each file. Those named test_slow_*.py run only under `ctest -C slow`.
find_program(PYTHON python3 REQUIRED)
file(GLOB scripts CONFIGURE_DEPENDS e2e/test_*.py)
foreach(script ${scripts})
    get_filename_component(module ${script} NAME_WE)
    string(REGEX REPLACE "^test_" "e2e/" name ${module})
    set(tier)
    set(seconds 300)
    if(STOCKADE_SANITIZE)
        set(seconds 900)
    endif()
    if(module MATCHES "^test_slow_")
        set(tier CONFIGURATIONS slow)
        set(seconds 3600)
    endif()
    add_test(NAME ${name} COMMAND ${PYTHON} -B -m unittest -v ${module} ${tier}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
    set_tests_properties(${name} PROPERTIES TIMEOUT ${seconds}
                         ENVIRONMENT STOCKADE_BUILD=${CMAKE_BINARY_DIR})
endforeach()
