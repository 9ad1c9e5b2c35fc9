#include "agent/discover/container.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "agent/discover/cgroup.h"
#include "common/base/file.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "common/elf/file.h"

#define RECORD_BYTES_MAX (2 * FS_MIB)
#define DIGITS "0123456789"
/* Kubernetes makes a pod's suffix of these, and spells the decimal hash of a template in ten of them. */
#define RANDOM_LETTERS "bcdfghjklmnpqrstvwxz2456789"
#define HASH_LETTERS "456789bcdf"
#define CONTAINERD_TASKS "/containerd/io.containerd.runtime.v2.task/k8s.io/"

enum {
	CACHED_MAX = 32,
	SUFFIX_LENGTH = 5,
	GENERATED_NAME_MAX = 63,
	DIGEST_DIGITS = 12,
};

/* The keys of one runtime. CRI-O passes a pod's own annotations on, so it must not be read by another's. */
struct dialect {
	const char *name, *namespace, *pod, *images[2];
};

static const struct dialect containerd = { "io.kubernetes.cri.container-name",
					   "io.kubernetes.cri.sandbox-namespace",
					   "io.kubernetes.cri.sandbox-name",
					   { "io.kubernetes.cri.image-name",
					     "io.kubernetes.cri.podsandbox.image-name" } };
/* The kubelet's labels, which CRI-O turns into annotations. */
static const struct dialect kubelet = { "io.kubernetes.container.name",
					"io.kubernetes.pod.namespace",
					"io.kubernetes.pod.name",
					{ "io.kubernetes.cri-o.ImageName", "io.kubernetes.cri-o.Image" } };

/* Unless `out` is set already. */
static void take(char out[static FS_NAME_MAX + 1], const char *text)
{
	if (!*out && text && fs_text_is_clean(text, FS_NAME_MAX))
		snprintf(out, FS_NAME_MAX + 1, "%s", text);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* An image's ID is no name. */
static void take_image(struct fs_container *container, const char *image)
{
	if (image && !fs_starts_with(image, "sha256:") &&
	    strspn(image, DIGITS "abcdef") != FS_CONTAINER_ID_LENGTH)
		take(container->image, image);
}

static void read_pod(const json_t *keys, const struct dialect *dialect, struct fs_container *container)
{
	take(container->pod, text_at(keys, dialect->pod));
	if (!container->pod[0])
		return;
	take(container->namespace, text_at(keys, dialect->namespace));
	/* The kubelet's name for the container that only holds a pod's namespaces. */
	take(container->name, text_at(keys, dialect->name) ?: "POD");
	for (size_t i = 0; i < FS_COUNT(dialect->images); i++)
		take_image(container, text_at(keys, dialect->images[i]));
	fs_pod_workload(container->pod, container->workload);
}

static void read_containerd(const json_t *record, struct fs_container *container)
{
	read_pod(json_object_get(record, "annotations"), &containerd, container);
}

static void read_crio(const json_t *record, struct fs_container *container)
{
	read_pod(json_object_get(record, "annotations"), &kubelet, container);
}

static void read_docker(const json_t *record, struct fs_container *container)
{
	const json_t *config = json_object_get(record, "Config"), *labels = json_object_get(config, "Labels");
	const char *name = text_at(record, "Name") ?: "";
	take_image(container, text_at(config, "Image"));
	read_pod(labels, &kubelet, container);
	take(container->name, name + (*name == '/'));
	take(container->workload, text_at(labels, "com.docker.swarm.service.name"));
	take(container->workload, text_at(labels, "com.docker.compose.service"));
}

static const struct place {
	const char *before_id, *after_id;
	void (*read)(const json_t *record, struct fs_container *container);
} places[] = {
	{ "/run" CONTAINERD_TASKS, "/config.json", read_containerd },
	{ "/run/k3s" CONTAINERD_TASKS, "/config.json", read_containerd },
	{ "/run/containers/storage/overlay-containers/", "/userdata/config.json", read_crio },
	{ "/var/lib/docker/containers/", "/config.v2.json", read_docker },
};

static bool read_record(const char *root, const struct place *place, const char *id,
			struct fs_container *container)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s%s%s%s", root, place->before_id, id, place->after_id);
	FS_AUTO(fd) int fd = fs_open_regular(AT_FDCWD, path);
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fd < 0 || fs_failed(fs_file_read_all(fd, RECORD_BYTES_MAX, &text)))
		return false;
	/* Its limits may be past the range of jansson's integers. */
	json_t *record =
		json_loadb(fs_buffer_text(&text), text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
	place->read(record, container);
	json_decref(record);
	return record != NULL;
}

const struct fs_container *fs_container_find(const char *id)
{
	/* An agent in a container that shares the host's PIDs sees the host's files through the second. */
	static const char *const roots[] = { "", "/proc/1/root" };
	static struct fs_map cache;
	struct fs_container *container = fs_map_get(&cache, id, strlen(id)), found = { 0 };
	bool is_found = false;
	for (size_t i = 0; !container && !is_found && i < FS_COUNT(roots) * FS_COUNT(places); i++)
		is_found =
			read_record(roots[i / FS_COUNT(places)], &places[i % FS_COUNT(places)], id, &found);
	if (!is_found)
		return container;
	if (fs_map_count(&cache) >= CACHED_MAX)
		fs_map_remove(&cache, fs_map_first(&cache));
	container = fs_map_put(&cache, id, strlen(id), sizeof found, NULL);
	return container ? memcpy(container, &found, sizeof found) : NULL;
}

/* Removes a dash and what follows it, if that is `min` to `max` of `letters`. */
static bool drop_part(char *name, const char *letters, size_t min, size_t max)
{
	char *dash = strrchr(name, '-');
	size_t length = dash ? strlen(dash + 1) : 0;
	if (!dash || dash == name || length < min || length > max || strspn(dash + 1, letters) != length)
		return false;
	*dash = '\0';
	return true;
}

void fs_pod_workload(const char *pod, char out[static FS_NAME_MAX + 1])
{
	size_t length = (size_t)snprintf(out, FS_NAME_MAX + 1, "%s", pod);
	if (drop_part(out, RANDOM_LETTERS, SUFFIX_LENGTH, SUFFIX_LENGTH)) {
		/* A ReplicaSet's hash, or the minute for which a CronJob was due. */
		if (!drop_part(out, HASH_LETTERS, 6, 10))
			drop_part(out, DIGITS, 8, 8);
	} else if (length == GENERATED_NAME_MAX &&
		   strspn(out + length - SUFFIX_LENGTH, RANDOM_LETTERS) == SUFFIX_LENGTH) {
		/* The name was cut to make room for the suffix. */
		out[length - SUFFIX_LENGTH] = '\0';
		drop_part(out, HASH_LETTERS, 1, 10);
	} else {
		drop_part(out, DIGITS, 1, 4);
	}
}

void fs_image_release(const char *image, char out[static FS_NAME_MAX + 1])
{
	/* Their tag is an interpreter's version. */
	static const char *const runtimes[] = { "python[:@]*",	"pypy[:@]*",	  "node[:@]*",
						"php[:@]*",	"ruby[:@]*",	  "perl[:@]*",
						"openjdk[:@]*", "*-temurin[:@]*", "aspnet[:@]*",
						"runtime[:@]*", "*corretto[:@]*", NULL };
	const char *name = fs_path_name(image), *end = name + strcspn(name, ":@");
	const char *digest = strstr(name, "@sha256:");
	*out = '\0';
	if (fs_matches_any(runtimes, name))
		return;
	if (*end == ':')
		snprintf(out, FS_NAME_MAX + 1, "%.*s", (int)strcspn(end + 1, "@"), end + 1);
	if (!*out || fs_equal(out, "latest"))
		snprintf(out, FS_NAME_MAX + 1, "%.*s", DIGEST_DIGITS,
			 digest ? digest + strlen("@sha256:") : "");
}
