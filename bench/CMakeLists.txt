# The small programs that run.py times.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name micro scale)
    add_executable(bench-${name} ${name}.c)
    target_link_libraries(bench-${name} pthread)
endforeach()
