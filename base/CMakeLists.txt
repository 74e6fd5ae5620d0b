file(GLOB sources CONFIGURE_DEPENDS *.c x86_64/*.S)
add_library(base STATIC ${sources})
include(filtergen/filtergen.cmake)
