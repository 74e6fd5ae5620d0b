# Each file is one program, run natively and on both platforms.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    set(program syscall-${name})
    add_executable(${program} ${source})
    # Tests pass bad arguments on purpose.
    target_compile_options(${program} PRIVATE -O1 -U_FORTIFY_SOURCE -Wno-nonnull -Wno-array-bounds
                           $<$<C_COMPILER_ID:GNU>:-Wno-stringop-overflow -Wno-stringop-overread>)
    target_link_libraries(${program} cmocka pthread rt m)

    add_test(NAME native/${name} COMMAND ${program})
    foreach(platform seccomp ptrace)
        add_test(NAME ${platform}/${name}
                 COMMAND ${CMAKE_BINARY_DIR}/stockade run -q --platform ${platform} --no-project
                         --read ${CMAKE_CURRENT_BINARY_DIR} -w /tmp -- $<TARGET_FILE:${program}>)
    endforeach()
    set_tests_properties(native/${name} seccomp/${name} ptrace/${name} PROPERTIES TIMEOUT 120
                         FAIL_REGULAR_EXPRESSION "Sanitizer:|runtime error:")
endforeach()
