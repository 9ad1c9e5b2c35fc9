#include "agent/discover/placement.h"

#include <ctype.h>
#include <stdio.h>

#include "agent/discover/cgroup.h"
#include "agent/discover/container.h"
#include "agent/discover/environment.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum {
	SHORT_ID_LENGTH = 12
};

/* False if the key is taken, or the label is not valid or finds no room. */
static bool add_label(struct fs_found_labels *labels, const char *key, const char *value)
{
	char label[2 * (FS_NAME_MAX + 1) + 1], *end = labels->texts;
	snprintf(label, sizeof label, "%s=%s", key, value);
	if (!*value || strlen(value) > FS_NAME_MAX || fs_failed(fs_label_check(label)))
		return false;
	for (; *end; end += strlen(end) + 1)
		if (strncmp(end, label, strlen(key) + 1) == 0)
			return false;
	if (strlen(label) >= (size_t)(labels->texts + FS_LABEL_BYTES_MAX - end))
		return false;
	memcpy(end, label, strlen(label) + 1);
	return true;
}

static void set_name(char out[static FS_NAME_MAX + 1], const char *text)
{
	if (*text && fs_text_is_clean(text, FS_NAME_MAX))
		snprintf(out, FS_NAME_MAX + 1, "%s", text);
}

static void place_in_container(struct fs_placement *placement, const char *id)
{
	char text[2 * (FS_NAME_MAX + 1)];
	snprintf(text, SHORT_ID_LENGTH + 1, "%s", id);
	add_label(&placement->labels, "container", text);
	const struct fs_container *container = fs_container_find(id);
	if (!container)
		return;
	add_label(&placement->labels, "namespace", container->namespace);
	add_label(&placement->labels, "workload", container->workload);
	add_label(&placement->labels, "pod", container->pod);
	add_label(&placement->labels, "container_name", container->name);
	add_label(&placement->labels, "image", container->image);
	fs_image_release(container->image, placement->release);
	set_name(placement->service, container->workload[0] ? container->workload : container->name);
	/* A sidecar has releases of its own. */
	snprintf(text, sizeof text, "%s/%s", container->workload, container->name);
	if (container->pod[0] && !fs_equal(container->workload, container->name))
		set_name(placement->service, text);
}

static bool add_own_label(struct fs_placement *placement, const char *rest)
{
	size_t length = strcspn(rest, "=");
	char key[FS_OWN_KEY_MAX + 1] = "";
	if (!rest[length] || length > FS_OWN_KEY_MAX)
		return false;
	for (size_t i = 0; i < length; i++)
		key[i] = (char)tolower((unsigned char)rest[i]);
	return add_label(&placement->labels, key, rest + length + 1);
}

/* Not of the text, which changes as a process leaves the hierarchies of version 1 at its end. */
static struct fs_hash hash_names(const char *cgroup)
{
	struct fs_cgroup_names names = fs_cgroup_parse(cgroup);
	return fs_hash_bytes(&names, sizeof names);
}

void fs_placement_parse(const char *cgroup, const struct fs_buffer *variables, struct fs_placement *ret)
{
	memset(ret, 0, sizeof *ret);
	struct fs_cgroup_names names = fs_cgroup_parse(cgroup);
	ret->cgroup = hash_names(cgroup);
	if (names.container[0])
		place_in_container(ret, names.container);
	set_name(ret->service, names.unit);
	const char *all = fs_buffer_text(variables);
	size_t own = 0;
	for (const char *entry = all; entry < all + variables->size; entry += strlen(entry) + 1) {
		if (fs_starts_with(entry, FS_SERVICE_VARIABLE))
			set_name(ret->service, entry + strlen(FS_SERVICE_VARIABLE));
		else if (fs_starts_with(entry, FS_RELEASE_VARIABLE))
			set_name(ret->release, entry + strlen(FS_RELEASE_VARIABLE));
		else if (fs_starts_with(entry, FS_LABEL_VARIABLE) && own < FS_OWN_LABELS_MAX)
			own += add_own_label(ret, entry + strlen(FS_LABEL_VARIABLE));
	}
}

bool fs_placement_update(int proc, struct fs_placement *placement)
{
	FS_AUTO(buffer) struct fs_buffer cgroup = { 0 };
	FS_AUTO(buffer) struct fs_buffer variables = { 0 };
	if (fs_failed(fs_file_read(proc, "cgroup", FS_MIB, &cgroup)))
		return false;
	bool is_whole = fs_environment_read(proc, &variables);
	struct fs_hash hash = hash_names(fs_buffer_text(&cgroup));
	if (is_whole || !fs_hash_equal(&hash, &placement->cgroup))
		fs_placement_parse(fs_buffer_text(&cgroup), &variables, placement);
	return is_whole;
}
