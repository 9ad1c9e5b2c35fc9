/* The product's client takes three threads for an agent that polls, and a host has IDs for about 30,000. */
#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>

#include "proto/rpc/authority.h"
#include "tests/bench/swarm/swarm.h"

#define GREETING "\0SP\0\0\x30\0\0"
#define LAST_HOP (UINT32_C(1) << 31)

enum {
	GREETING_SIZE = 8,
	HEAD_SIZE = sizeof(uint64_t) + sizeof(uint32_t),
};

static SSL_CTX *settings;

struct fs_error *links_start(void)
{
	FS_NEED(settings = SSL_CTX_new(TLS_client_method()));
	BIO *pem = BIO_new_mem_buf(swarm.credentials.authority ?: "", -1);
	X509 *authority = pem ? PEM_read_bio_X509(pem, NULL, NULL, NULL) : NULL;
	BIO_free(pem);
	bool is_ready = authority && X509_STORE_add_cert(SSL_CTX_get_cert_store(settings), authority) &&
			X509_VERIFY_PARAM_set1_host(SSL_CTX_get0_param(settings), FS_TLS_SERVER_NAME, 0) &&
			SSL_CTX_set_max_proto_version(settings, TLS1_2_VERSION);
	X509_free(authority);
	SSL_CTX_set_verify(settings, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_read_ahead(settings, 1);
	SSL_CTX_set_mode(settings, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
					   SSL_MODE_RELEASE_BUFFERS);
	return is_ready ? NULL
			: fs_error_new(FS_MALFORMED, "the token file has no authority that can be used");
}

bool link_dial(struct link *link)
{
	struct sockaddr_in place = { AF_INET, htons(swarm.port), .sin_addr = { htonl(INADDR_LOOPBACK) } };
	FS_AUTO(fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	need(fd < 0 ? fs_error_os(errno, "open a socket") : NULL);
	if (connect(fd, (struct sockaddr *)&place, sizeof place) < 0 && errno != EINPROGRESS)
		return false;
	struct epoll_event event = { EPOLLIN | EPOLLOUT | EPOLLET, { link } };
	bool is_ready = setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0 &&
			epoll_ctl(swarm.epoll, EPOLL_CTL_ADD, fd, &event) == 0 &&
			(link->tls = SSL_new(settings)) && SSL_set_fd(link->tls, fs_take_fd(&fd)) &&
			SSL_set_tlsext_host_name(link->tls, FS_TLS_SERVER_NAME);
	need(is_ready ? NULL : fs_error_os(errno, "set up a connection"));
	SSL_set_connect_state(link->tls);
	fs_buffer_append(&link->out, GREETING, GREETING_SIZE);
	return true;
}

static bool must_wait(const struct link *link, int result)
{
	int reason = SSL_get_error(link->tls, result);
	ERR_clear_error();
	return reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE;
}

static void drop_front(struct fs_buffer *buffer, size_t count)
{
	if (count == buffer->size) {
		fs_buffer_fini(buffer);
		return;
	}
	memmove(buffer->data, buffer->data + count, buffer->size - count);
	fs_buffer_truncate(buffer, buffer->size - count);
}

bool link_turn(struct link *link)
{
	drop_front(&link->in, link->taken);
	link->taken = 0;
	int result = 1;
	while (link->out.size && (result = SSL_write(link->tls, link->out.data, (int)link->out.size)) > 0)
		drop_front(&link->out, (size_t)result);
	if (result <= 0 && !must_wait(link, result))
		return false;
	if (!SSL_is_init_finished(link->tls))
		return true;
	for (uint8_t bytes[16 * FS_KIB]; (result = SSL_read(link->tls, bytes, sizeof bytes)) > 0;)
		fs_buffer_append(&link->in, bytes, (size_t)result);
	need(fs_buffer_check(&link->in));
	if (!link->is_up && link->in.size >= GREETING_SIZE) {
		link->is_up = true;
		link->taken = GREETING_SIZE;
	}
	return must_wait(link, result);
}

void link_send(struct link *link, uint32_t id, const Fs__Request *request)
{
	uint64_t length = htobe64(sizeof id + protobuf_c_message_get_packed_size(&request->base));
	id = htobe32(id | LAST_HOP);
	fs_buffer_append(&link->out, &length, sizeof length);
	fs_buffer_append(&link->out, &id, sizeof id);
	need(fs_message_pack(&request->base, &link->out));
}

bool link_receive(struct link *link, uint32_t *ret_id, ProtobufCBinaryData *ret)
{
	size_t left = link->in.size - link->taken;
	if (!link->is_up || left < HEAD_SIZE)
		return false;
	const uint8_t *head = link->in.data + link->taken;
	uint64_t length = 0;
	memcpy(&length, head, sizeof length);
	memcpy(ret_id, head + sizeof length, sizeof *ret_id);
	*ret_id = be32toh(*ret_id) & ~LAST_HOP;
	*ret = fs_bytes(head + HEAD_SIZE, be64toh(length) - sizeof *ret_id);
	if (ret->len > left - HEAD_SIZE)
		return false;
	link->taken += HEAD_SIZE + ret->len;
	return true;
}

void link_close(struct link *link)
{
	if (link->tls)
		close(SSL_get_fd(link->tls));
	SSL_free(link->tls);
	fs_buffer_fini(&link->in);
	fs_buffer_fini(&link->out);
	*link = (struct link){ 0 };
}
