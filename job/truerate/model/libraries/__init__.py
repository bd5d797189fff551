"""Models that their own libraries score: CatBoost, pickles, and boosters that the engine cannot."""
