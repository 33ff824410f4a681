libpostern_a_SOURCES += console/calls.c console/calls.h
libpostern_a_SOURCES += console/attendant.c console/attendant.h
libpostern_a_SOURCES += console/console.c console/console.h
libpostern_a_SOURCES += console/door.c console/door.h
libpostern_a_SOURCES += console/feed.c console/feed.h
libpostern_a_SOURCES += console/pages.c console/pages.h

SHIPPED_FILES += console/page/index.html console/icons/postern.svg console/styles/frame.css \
	console/styles/views.css
SHIPPED_FILES += console/modules/app.js console/modules/chart.js console/modules/decisions.js \
	console/modules/dom.js console/modules/format.js console/modules/history.js console/modules/item.js \
	console/modules/line.js console/modules/parts.js console/modules/queue.js console/modules/record.js \
	console/modules/sandboxes.js console/modules/split.js
EXTRA_DIST += console/modules/types.js console/tsconfig.json
