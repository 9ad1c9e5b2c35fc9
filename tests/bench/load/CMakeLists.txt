fs_library(load SOURCES load.c recording.c tail.c USES fs_uplink m)

add_executable(store-filler filler.c)
target_link_libraries(store-filler PRIVATE fs_load fs_ingest)
