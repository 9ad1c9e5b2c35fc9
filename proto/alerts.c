#include "proto/alerts.h"

const char *fs_alert_subject_id(const Fs__Alert *alert)
{
	if (alert->signature)
		return alert->signature->id;
	return alert->exception ? alert->exception->id : "";
}

const char *fs_alert_title(const Fs__Alert *alert)
{
	return alert->signature ? alert->signature->title : alert->title;
}

const char *fs_alert_service(const Fs__Alert *alert)
{
	if (alert->evidence && alert->evidence->workload)
		return alert->evidence->workload->service;
	return alert->signature && alert->signature->n_services ? alert->signature->services[0] : "";
}

const char *fs_alert_release(const Fs__Alert *alert)
{
	if (alert->evidence && alert->evidence->workload)
		return alert->evidence->workload->release;
	return alert->signature && alert->signature->n_releases ? alert->signature->releases[0] : "";
}

const char *fs_alert_host(const Fs__Alert *alert)
{
	return alert->evidence ? alert->evidence->host : "";
}
