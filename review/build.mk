libpostern_a_SOURCES += review/review.h review/notice.h
