libpostern_a_SOURCES += review/review.h review/notice.h
libpostern_a_SOURCES += review/clerk.c review/clerk.h review/learn.c review/notice.c review/settings.c review/settings.h review/store.c review/store.h
libpostern_a_SOURCES += review/decide.c review/edit.h review/edit_entry.c review/edit_text.c review/queue.c review/queue.h
libpostern_a_SOURCES += review/why.c review/why.h
libpostern_a_SOURCES += review/courier.c review/courier.h review/hub.c review/hub.h review/wire.c review/wire.h
