# Puts the probe into each of our programs; see probe.h.
add_library(probe OBJECT allocations.c board.c bugs.c host_calls.c leaks.c)
set(wrappers allocations.c board.c host_calls.c leaks.c)
set_source_files_properties(${wrappers} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wrappers})

foreach(source ${wrappers})
    file(STRINGS ${source} lines REGEX "^WRAP")
    foreach(line ${lines})
        if(line MATCHES "^WRAP(\\([^,]+, |_CALL\\()([a-z_0-9]+),")
            target_link_options(probe INTERFACE LINKER:--wrap=${CMAKE_MATCH_2})
        endif()
    endforeach()
endforeach()

foreach(program stockade stockade-oci stockade-review stockade-sentry stockade-gofer stockade-egress
        make-manuals)
    target_link_libraries(${program} PRIVATE probe)
    # The runtime cannot be linked statically.
    get_target_property(options ${program} LINK_OPTIONS)
    list(REMOVE_ITEM options -static-pie)
    set_target_properties(${program} PROPERTIES LINK_OPTIONS "${options}")
endforeach()
