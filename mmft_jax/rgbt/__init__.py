"""The RGB-thermal tracker: two feature streams, FSEM, SCAAFM and a classifier that is trained online."""
