pkg_check_modules(python REQUIRED python3)
fs_target(ledger ledger.c MODULE COMPILE -g)
target_include_directories(ledger SYSTEM PRIVATE ${python_INCLUDE_DIRS})
set_target_properties(ledger PROPERTIES PREFIX "" SUFFIX .abi3.so)
