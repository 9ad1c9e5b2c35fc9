/* What both ends of TLS read from a certificate, and Mbed TLS 2.28 does not. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "common/base/buffer.h"

/* On the wall clock; at most FS_SPAN_MAX. */
int64_t fs_x509_time(const mbedtls_x509_time *time);
/* Whether `text` is an IP address that is among the certificate's names. */
bool fs_x509_has_address(const mbedtls_x509_crt *certificate, const char *text);
/* Appends the first few of its names and addresses; its subject, if it lists none. */
void fs_x509_put_names(const mbedtls_x509_crt *certificate, struct fs_buffer *out);
void fs_x509_put_subject(const mbedtls_x509_name *subject, struct fs_buffer *out);
