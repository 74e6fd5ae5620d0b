file(GLOB sources CONFIGURE_DEPENDS *.c *.S)
add_library(base STATIC ${sources})
include(filtergen/filtergen.cmake)
