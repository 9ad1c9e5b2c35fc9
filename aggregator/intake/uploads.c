#include "aggregator/intake/uploads.h"

#include <errno.h>
#include <inttypes.h>

#include "aggregator/sharing/mirror.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/map.h"
#include "proto/labels.h"

/* After so long without a call, its sender has gone. */
#define SILENCE_MAX (5 * FS_MINUTE)

enum {
	UPLOADS_MAX = 16
};

enum stage {
	RECEIVING,
	QUEUED,
	TAKING, /* the thread's alone */
	OVER,
};

struct upload {
	uint64_t number;
	int connection; /* 0 once its sender has gone, or has had the outcome */
	int64_t last_call;
	enum stage stage;
	uint64_t claimed, written; /* bytes */
	struct fs_draft_file file;
	struct fs_arena arena;
	Fs__SymbolFile *about;
	Fs__UploadReply outcome;
	struct fs_error *error;
};

struct fs_uploads {
	struct fs_intake *intake;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	pthread_t thread;
	struct fs_map by_number; /* to pointers, oldest first */
	uint64_t count;
};

static void free_upload(struct upload *upload)
{
	if (!upload)
		return;
	fs_cleanup_draft_file(&upload->file);
	fs_arena_fini(&upload->arena);
	fs_error_free(upload->error);
	free(upload);
}

static void fs_cleanup_upload(struct upload **upload)
{
	free_upload(*upload);
}

/* Waits for one to take, or for one to free, which it has then removed. NULL when the intake stops. */
static struct upload *await_work(struct fs_uploads *uploads)
{
	FS_LOCK(&uploads->mutex);
	while (!uploads->intake->stopping) {
		FS_MAP_EACH(struct upload *, entry, &uploads->by_number) {
			struct upload *upload = *entry;
			if (upload->stage == QUEUED) {
				upload->stage = TAKING;
				return upload;
			}
			if (!upload->connection || fs_clock_boot() - upload->last_call > SILENCE_MAX) {
				fs_map_remove(&uploads->by_number, entry);
				return upload;
			}
		}
		fs_wait_until(&uploads->changed, &uploads->mutex, fs_clock_boot() + FS_MINUTE);
	}
	return NULL;
}

static void *work(void *context)
{
	struct fs_uploads *uploads = context;
	for (struct upload *upload; (upload = await_work(uploads));) {
		if (upload->stage != TAKING) {
			free_upload(upload);
			continue;
		}
		struct fs_offer offer = { .file = &upload->file, .about = upload->about };
		char text[FS_ERROR_TEXT_MAX];
		upload->error = fs_intake_take(uploads->intake, &offer, &upload->arena, &upload->outcome);
		if (upload->error)
			fs_log(FS_LOG_WARNING, "symbols_refused", "%s: %s", upload->about->name,
			       fs_error_format(upload->error, text));
		fs_cleanup_draft_file(&upload->file);
		FS_LOCK(&uploads->mutex);
		upload->stage = OVER;
	}
	return NULL;
}

/* Under the mutex. */
static struct fs_error *admit(struct fs_uploads *uploads, uint64_t size)
{
	uint64_t promised = 0;
	size_t count = 0;
	FS_MAP_EACH(struct upload *, entry, &uploads->by_number) {
		count += (*entry)->stage != OVER && ((*entry)->connection || (*entry)->stage != RECEIVING);
		promised += (*entry)->stage == RECEIVING ? (*entry)->about->size - (*entry)->written : 0;
	}
	if (size > uploads->intake->settings->size_max)
		return fs_error_remedy(fs_error_new(FS_LIMIT, "it is larger than %" PRIu64 " bytes",
						    uploads->intake->settings->size_max),
				       "raise the aggregator's --symbols-max-size");
	if (count >= UPLOADS_MAX)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE, "%d uploads are under way already", UPLOADS_MAX),
			"try again when one has ended");
	if (promised + size > fs_intake_room(uploads->intake))
		return fs_error_remedy(fs_error_new(FS_LIMIT, "it would leave the store no room"),
				       "free space on the disk of the aggregator's data directory");
	return NULL;
}

static struct fs_error *offer(struct fs_rpc_context *context, const void *request_message,
			      void *reply_message)
{
	struct fs_uploads *uploads = context->state;
	const Fs__OfferRequest *request = request_message;
	Fs__UploadReply *reply = reply_message;
	struct fs_build build = fs_build_of(request->build_id.data, request->build_id.len);
	if (!build.size || !request->size || strlen(request->name) > FS_MODULE_MAX ||
	    strlen(request->user) > FS_NAME_MAX)
		return fs_error_new(FS_USAGE,
				    "the file's build ID, size or name, or the user's name, is out of range");
	Fs__SymbolFile *earlier = NULL, about = FS__SYMBOL_FILE__INIT;
	FS_TRY(fs_mirror_catch_up(uploads->intake->library->mirror));
	FS_TRY(fs_library_describe(uploads->intake->library, &build, context->arena, &earlier));
	if (earlier && earlier->size == request->size && !*earlier->note) {
		reply->file = earlier;
		reply->was_known = true;
		return NULL;
	}
	about.build_id = request->build_id;
	about.name = request->name;
	about.size = request->size;
	about.source = "upload";
	about.user = request->user;
	FS_AUTO(upload) struct upload *upload = malloc(sizeof *upload);
	FS_NEED(upload);
	*upload = (struct upload){ .connection = context->connection,
				   .last_call = context->received_boot,
				   .file.fd = -1,
				   .outcome = FS__UPLOAD_REPLY__INIT };
	FS_TRY(fs_message_dup(&upload->arena, &about.base, &upload->about));
	FS_TRY(fs_draft_file_open(uploads->intake, &upload->file));
	FS_LOCK(&uploads->mutex);
	FS_TRY(admit(uploads, request->size));
	reply->upload = upload->number = ++uploads->count;
	struct upload **entry =
		fs_map_put(&uploads->by_number, &upload->number, sizeof upload->number, sizeof(void *), NULL);
	FS_NEED(entry);
	*entry = fs_take(upload);
	return NULL;
}

/* Under the mutex. NULL if the caller has no such upload. */
static struct upload *find(const struct fs_rpc_context *context, uint64_t number)
{
	const struct fs_uploads *uploads = context->state;
	struct upload **entry = fs_map_get(&uploads->by_number, &number, sizeof number);
	if (!entry || (*entry)->connection != context->connection)
		return NULL;
	(*entry)->last_call = context->received_boot;
	return *entry;
}

static struct fs_error *forgotten(void)
{
	return fs_error_remedy(fs_error_new(FS_GONE, "the upload was broken off"), "start it again");
}

/* The descriptor is a copy, so that the disk is never waited for under the mutex. */
static struct fs_error *claim_piece(const struct fs_rpc_context *context, const Fs__SendRequest *request,
				    int *ret_fd)
{
	struct fs_uploads *uploads = context->state;
	FS_LOCK(&uploads->mutex);
	struct upload *upload = find(context, request->upload);
	if (!upload)
		return forgotten();
	if (upload->stage != RECEIVING || request->offset != upload->written ||
	    upload->claimed != upload->written || !request->data.len ||
	    request->data.len > upload->about->size - upload->written)
		return fs_error_new(FS_USAGE, "a piece is out of order, or lies beyond the file's end");
	upload->claimed += request->data.len;
	*ret_fd = fcntl(upload->file.fd, F_DUPFD_CLOEXEC, 0);
	return *ret_fd < 0 ? fs_error_os(errno, "store the file") : NULL;
}

static struct fs_error *send_piece(struct fs_rpc_context *context, const void *request_message,
				   void *reply FS_UNUSED)
{
	struct fs_uploads *uploads = context->state;
	const Fs__SendRequest *request = request_message;
	FS_AUTO(fd) int fd = -1;
	FS_TRY(claim_piece(context, request, &fd));
	FS_TRY(fs_write_all(fd, request->data.data, request->data.len));
	FS_LOCK(&uploads->mutex);
	struct upload *upload = find(context, request->upload);
	if (!upload)
		return forgotten();
	upload->written = upload->claimed;
	if (upload->written == upload->about->size) {
		upload->stage = QUEUED;
		pthread_cond_signal(&uploads->changed);
	}
	return NULL;
}

static struct fs_error *await(struct fs_rpc_context *context, const void *request_message,
			      void *reply_message)
{
	struct fs_uploads *uploads = context->state;
	const Fs__AwaitUploadRequest *request = request_message;
	Fs__UploadReply *reply = reply_message, *outcome = NULL;
	FS_LOCK(&uploads->mutex);
	struct upload *upload = find(context, request->upload);
	if (!upload)
		return forgotten();
	if (upload->stage != OVER)
		return NULL;
	upload->connection = 0;
	pthread_cond_signal(&uploads->changed);
	if (upload->error)
		return fs_take(upload->error);
	FS_TRY(fs_message_dup(context->arena, &upload->outcome.base, &outcome));
	*reply = *outcome;
	return NULL;
}

static void hang_up(void *state, int connection)
{
	struct fs_uploads *uploads = state;
	FS_LOCK(&uploads->mutex);
	FS_MAP_EACH(struct upload *, entry, &uploads->by_number) {
		if ((*entry)->connection == connection) {
			(*entry)->connection = 0;
			pthread_cond_signal(&uploads->changed);
		}
	}
}

struct fs_rpc_service fs_upload_service(struct fs_uploads *uploads)
{
	static const struct fs_rpc_method methods[] = {
		{ "Offer", FS_ROLE_OPERATOR, offer },
		{ "Send", FS_ROLE_OPERATOR, send_piece },
		{ "Await", FS_ROLE_OPERATOR, await },
	};
	return (struct fs_rpc_service){ &fs__upload__descriptor,  methods,
					FS_COUNT(methods),	  .threads = 2,
					.queue_max = UPLOADS_MAX, .state = uploads,
					.on_hangup = hang_up };
}

struct fs_error *fs_uploads_open(struct fs_intake *intake, struct fs_uploads **ret)
{
	FS_AUTO(free) struct fs_uploads *uploads = malloc(sizeof *uploads);
	FS_NEED(uploads);
	*uploads = (struct fs_uploads){ .intake = intake,
					.mutex = PTHREAD_MUTEX_INITIALIZER,
					.changed = PTHREAD_COND_INITIALIZER };
	int result = pthread_create(&uploads->thread, NULL, work, uploads);
	if (result)
		return fs_error_os(result, "start the thread for uploads");
	*ret = fs_take(uploads);
	return NULL;
}

void fs_uploads_close(struct fs_uploads *uploads)
{
	if (!uploads)
		return;
	pthread_mutex_lock(&uploads->mutex);
	uploads->intake->stopping = true;
	pthread_cond_signal(&uploads->changed);
	pthread_mutex_unlock(&uploads->mutex);
	pthread_join(uploads->thread, NULL);
	FS_MAP_EACH(struct upload *, entry, &uploads->by_number)
		free_upload(*entry);
	fs_map_fini(&uploads->by_number);
	free(uploads);
}
