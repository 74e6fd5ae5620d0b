# add_host_filter(TARGET NAME SOURCE [TRAP])
#
# Compiles the table NAME_host_rules, which SOURCE defines, and links the resulting programs,
# NAME_host_filters (see base/confine.h), into TARGET. Other targets can link NAME_filters for the
# programs and NAME_rules for the table. A refused call kills the process; with TRAP it raises
# SIGSYS instead, so that the process can say which call it was before it ends.
function(add_host_filter target name source)
    set(refusal SCMP_ACT_KILL_PROCESS)
    if("TRAP" IN_LIST ARGN)
        set(refusal SCMP_ACT_TRAP)
    endif()
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}_host_filters.c)

    add_library(${name}_rules STATIC ${source})
    add_executable(${name}_filtergen ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/main.c)
    set_target_properties(${name}_filtergen PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(${name}_filtergen PRIVATE
                               RULES=${name}_host_rules FILTERS=${name}_host_filters
                               REFUSAL=${refusal})
    target_link_libraries(${name}_filtergen PRIVATE ${name}_rules seccomp)

    add_custom_command(OUTPUT ${output} COMMAND ${name}_filtergen ${output}
                       DEPENDS ${name}_filtergen COMMENT "Compiling the ${name} filter")
    add_library(${name}_filters STATIC ${output})
    target_link_libraries(${target} PRIVATE ${name}_filters)
endfunction()
