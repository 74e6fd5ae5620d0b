# Programs that end-to-end tests run. Most are guests, so no build instruments them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
add_library(plain_base STATIC ../../base/confine.c ../../base/host.c)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE plain_base seccomp)
endforeach()
# libc's dynamic loader crashes if one of its first mappings fails.
target_link_options(workload PRIVATE -static-pie)
