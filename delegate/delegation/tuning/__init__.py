"""Finding better schedules by timing them."""
