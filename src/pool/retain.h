/* How much idle memory a shard keeps, and giving the rest back.
 *
 * A shard keeps a small allowance, plus what it has earned: memory that it gave back and then
 * needed again soon. Earned memory that stays idle is forgotten. There is no timer: the work is
 * done a bounded piece at a time, inside calls. Everything but the first two runs in the gate. */
#pragma once

#include "pool/shard.h"

/* Whether some shard holds enough earned memory for the clock to be worth watching. */
bool retain_has_surplus(void);
/* Whether some of that has been idle for too long. */
bool retain_is_overdue(void);

/* With the shard's lock held. */
void retain_note_reuse(struct shard *shard);
void retain_note_fault(struct shard *shard, size_t class_id, size_t bytes);
void retain_enforce(struct shard *shard);

/* Gives back one piece of what is overdue. */
void retain_expire(void);
/* Gives back earned memory, up to about this many bytes. */
void retain_shed(size_t bytes);
/* Gives back every idle page. */
void retain_nothing(void);
