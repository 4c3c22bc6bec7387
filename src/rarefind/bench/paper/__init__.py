"""The experiments of Hospedales, Gong and Xiang (2013), Finding Rare Classes."""
