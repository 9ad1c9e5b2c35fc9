fs_library(redact SOURCES redactor.c reports.c USES fs_proto PkgConfig::libpcre2-8)
