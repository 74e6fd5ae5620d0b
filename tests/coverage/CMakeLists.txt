# Counts the stub's lines; see stub_counts.h. Other builds only compile these files, for the linters.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-O2")
add_library(count_in_sentry OBJECT sentry.c)
add_library(count_in_stub OBJECT stub.c)
add_library(add_up_stub OBJECT add_up.c)
target_compile_options(count_in_stub PRIVATE $<TARGET_PROPERTY:stockade-stub,COMPILE_OPTIONS>)
if(NOT STOCKADE_COVERAGE)
    return()
endif()

target_compile_definitions(count_in_sentry PRIVATE COUNTS_DIRECTORY="${STOCKADE_COVERAGE}")
target_sources(stockade-sentry PRIVATE $<TARGET_OBJECTS:count_in_sentry>)
target_link_options(stockade-sentry PRIVATE LINKER:--wrap=sealed_memory_new)

get_target_property(sources stockade-stub SOURCES)
list(TRANSFORM sources PREPEND ${CMAKE_SOURCE_DIR}/platform/)
set_source_files_properties(${sources} TARGET_DIRECTORY stockade-stub
                            PROPERTIES COMPILE_OPTIONS "${COUNTING_OPTIONS}")
target_sources(stockade-stub PRIVATE $<TARGET_OBJECTS:count_in_stub>)
target_link_options(stockade-stub PRIVATE LINKER:--wrap=stub_boot)

add_executable(add-up-stub $<TARGET_OBJECTS:add_up_stub> $<TARGET_OBJECTS:stockade-stub>)
add_dependencies(add-up-stub stockade-stub)
target_link_options(add-up-stub PRIVATE
    LINKER:--no-gc-sections # which would drop counters
    LINKER:--allow-multiple-definition # of _start
    LINKER:--defsym=stub_image_start=main,--defsym=stub_text_end=main,--defsym=stub_image_end=main)
