//! The approximations. Written by `derive.py`: change that, not this.

use outboard_macros::math_helper;

use crate::Float;

/// `(eˣ - 1 - x) / x²`, for `|x|` up to `ln(2) / 2`.
#[math_helper]
pub fn exp_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = x * 0.0013862433 + 0.00836668;
        let p = p * square + (x * 0.041667525 + 0.16666542);
        (p * x + 0.49999997) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = 2.5057163509011717e-08;
        let p = p * square + (x * 2.7626294119862927e-07 + 2.7557396576458956e-06);
        let p = p * square + (x * 2.480150453376314e-05 + 0.00019841269731653684);
        let p = p * square + (x * 0.0013888888932305293 + 0.0083333333333835);
        let p = p * square + (x * 0.04166666666657381 + 0.166666666666666);
        (p * x + 0.5000000000000006) as T
    }
}

/// `(2 atanh(s) - 2s) / s³` at `s²`, for `|s|` up to 0.1717.
#[math_helper]
pub fn ln_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let p = x * 0.29884592 + 0.3997699;
        (p * x + 0.6666678) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = x * 0.14800015461567934 + 0.15313640286298702;
        let p = p * square + (x * 0.18183580672425892 + 0.22222198247928096);
        let p = p * square + (x * 0.28571428745739796 + 0.3999999999939813);
        (p * x + 0.6666666666666737) as T
    }
}

/// `(2 atanh(s) - 2s - 2s³/3) / s⁵` at `s²`, with the extra bits that `powf` needs.
#[math_helper]
pub fn ln_fine_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let p = x * 0.23430565 + 0.28546572;
        (p * x + 0.4000016) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = x * 0.13203003563983853 + 0.13256065251299443;
        let p = p * square + (x * 0.15386791429016614 + 0.1818178357745891);
        let p = p * square + (x * 0.22222222529694902 + 0.2857142857003903);
        (p * x + 0.400000000000024) as T
    }
}

/// `(sin(x) - x) / x³` at `x²`, for `|x|` up to 0.787.
#[math_helper]
pub fn sin_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let p = x * -0.00019510424 + 0.008332118;
        (p * x - 0.16666654) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = 1.5895517110634515e-10;
        let p = p * square + (x * -2.5050735681829337e-08 + 2.7557313545569544e-06);
        let p = p * square + (x * -0.00019841269829374417 + 0.008333333333321853);
        (p * x - 0.1666666666666663) as T
    }
}

/// `(cos(x) - 1 + x²/2) / x⁴` at `x²`, for `|x|` up to 0.787.
#[math_helper]
pub fn cos_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let p = x * 2.4432109e-05 - 0.0013887308;
        (p * x + 0.041666646) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = -1.1357730250944627e-11;
        let p = p * square + (x * 2.0875684797885738e-09 - 2.755731405657632e-07);
        let p = p * square + (x * 2.480158728840439e-05 - 0.0013888888888872288);
        (p * x + 0.04166666666666659) as T
    }
}

/// `(asin(x) - x) / x³` at `x²`, for `|x|` up to 0.5.
#[math_helper]
pub fn asin_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = x * 0.042108715 + 0.024211599;
        let p = p * square + (x * 0.04546455 + 0.07495334);
        (p * x + 0.16666752) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = 0.031810453403294824;
        let p = p * square + (x * -0.01607383790383481 + 0.01943131839174411);
        let p = p * square + (x * 0.006563739590418124 + 0.012160885731621687);
        let p = p * square + (x * 0.013886506972986382 + 0.017359576505477373);
        let p = p * square + (x * 0.022371766438304318 + 0.030381958797878136);
        let p = p * square + (x * 0.044642856836047275 + 0.0750000000032883);
        (p * x + 0.16666666666665433) as T
    }
}

/// `(atan(x) - x) / x³` at `x²`, for `|x|` up to 1.
#[math_helper]
pub fn atan_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = x * -0.0017389732 + 0.01066674;
        let p = p * square + (x * -0.030709004 + 0.057478942);
        let p = p * square + (x * -0.08374951 + 0.1094222);
        let p = p * square + (x * -0.1426229 + 0.1999836);
        (p * x - 0.33333293) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = 1.2851805242397334e-05;
        let p = p * square + (x * -0.00014841831625624026 + 0.000813964717957847);
        let p = p * square + (x * -0.0028355190990207095 + 0.007099985521128468);
        let p = p * square + (x * -0.013763346705652345 + 0.021838074673802617);
        let p = p * square + (x * -0.02978335206593911 + 0.03656514353516968);
        let p = p * square + (x * -0.04215367849911121 + 0.047208494315127504);
        let p = p * square + (x * -0.052530783065543436 + 0.058804272191223445);
        let p = p * square + (x * -0.06666386806559987 + 0.07692277677819165);
        let p = p * square + (x * -0.09090906812665642 + 0.11111110995908832);
        let p = p * square + (x * -0.14285714282181675 + 0.19999999999944268);
        (p * x - 0.3333333333333302) as T
    }
}

/// `(sinh(x) - x) / x³` at `x²`, for `|x|` up to 1.
#[math_helper]
pub fn sinh_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = 2.789984e-06;
        let p = p * square + (x * 0.00019841666 + 0.008333315);
        (p * x + 0.16666667) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = x * 7.765916630596675e-13 + 1.6056999965204122e-10;
        let p = p * square + (x * 2.5052126861989364e-08 + 2.7557319130352524e-06);
        let p = p * square + (x * 0.00019841269841531245 + 0.00833333333333297);
        (p * x + 0.16666666666666669) as T
    }
}

/// `(tanh(x) - x) / x³` at `x²`, for `|x|` up to 0.625.
#[math_helper]
pub fn tanh_tail<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = x * -0.0056977225 + 0.020632116;
        let p = p * square + (x * -0.053737402 + 0.13331412);
        (p * x - 0.3333328) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = x * -1.6040317874331135e-05 + 7.707437622915607e-05;
        let p = p * square + (x * -0.00022849853254458088 + 0.0005862816538498351);
        let p = p * square + (x * -0.001454947348637798 + 0.003591986720264145);
        let p = p * square + (x * -0.008863220666350846 + 0.021869487547273025);
        let p = p * square + (x * -0.05396825392982384 + 0.13333333333258404);
        (p * x - 0.3333333333333282) as T
    }
}

/// `erf(x) / x - 1` at `x²`, for `|x|` up to 1.
#[math_helper]
pub fn erf_near_zero<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = x * 7.842288e-05 - 0.0008006793;
        let p = p * square + (x * 0.0051879627 - 0.026853643);
        let p = p * square + (x * 0.112835824 - 0.37612626);
        (p * x + 0.12837917) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = -7.764805895007783e-10;
        let p = p * square + (x * 1.370256913134439e-08 - 1.6204216644959769e-07);
        let p = p * square + (x * 1.6446833684025832e-06 - 1.4924685750072198e-05);
        let p = p * square + (x * 0.00012055292035174393 - 0.0008548325870703971);
        let p = p * square + (x * 0.005223977604689966 - 0.02686617064289931);
        let p = p * square + (x * 0.11283791670942442 - 0.37612638903183454);
        (p * x + 0.12837916709551256) as T
    }
}

/// `ln(erfc(1 + x))`, well enough for `1 - erfc`, until that rounds to 1.
#[math_helper]
pub fn ln_erfc<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = -0.0011603215;
        let p = p * square + (x * 0.009053243 - 0.041051324);
        let p = p * square + (x * -0.8432174 - 2.63896);
        (p * x - 1.8496056) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = -4.84682515465115e-12;
        let p = p * square + (x * 1.1894621842058206e-10 - 1.3156454027335417e-09);
        let p = p * square + (x * 8.500724807930974e-09 - 3.333190060018436e-08);
        let p = p * square + (x * 5.788551050840831e-08 + 2.0497697575646158e-07);
        let p = p * square + (x * -2.1320383690842724e-06 + 9.671310795348565e-06);
        let p = p * square + (x * -2.719876824820636e-05 + 2.6296112038726018e-05);
        let p = p * square + (x * 0.00023731656731880178 - 0.001977901267500007);
        let p = p * square + (x * 0.010033825191798334 - 0.04156109802694058);
        let p = p * square + (x * -0.8431072563592646 - 2.638967514234781);
        (p * x - 1.8496055099332482) as T
    }
}

/// `h / t` at `t - 1/4`, where `erfc(x) = exp(-x²) / (√π (x + h))` and `t = 1 / (x + 2)`.
#[math_helper]
pub fn erfc_excess<T: Float>(x: T) -> T {
    if const { T::BITS == 32 } {
        let x = x as f32;
        let square = x * x;
        let p = x * 125.067474 - 112.29733;
        let p = p * square + (x * -12.580097 + 27.480888);
        let p = p * square + (x * 0.61339056 - 5.7628393);
        let p = p * square + (x * -0.36812297 + 1.5346562);
        (p * x + 0.8363217) as T
    } else {
        let x = x as f64;
        let square = x * x;
        let p = -10948892.00039758;
        let p = p * square + (x * -1839305.6101855831 + 3476681.458268822);
        let p = p * square + (x * -110951.2465309991 - 661757.6394312246);
        let p = p * square + (x * 190675.92285731775 + 75706.1046135042);
        let p = p * square + (x * -56526.26289399927 - 353.54279231188764);
        let p = p * square + (x * 10650.402263419975 - 2223.828165932851);
        let p = p * square + (x * -1496.6861819285805 + 671.8415652368622);
        let p = p * square + (x * 160.3382915662421 - 144.10269751291395);
        let p = p * square + (x * -12.01579273654283 + 27.995286572357795);
        let p = p * square + (x * 0.5931437215855143 - 5.765682821063082);
        let p = p * square + (x * -0.3680017360783562 + 1.5346596753229216);
        (p * x + 0.8363216119888285) as T
    }
}
