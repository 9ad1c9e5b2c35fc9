# An object library, as nothing in the program refers to what it defines.
add_library(fs_curve OBJECT p256.c)
target_link_libraries(fs_curve PUBLIC fs_settings PkgConfig::libcrypto ${mbedcrypto_LIBRARY})
